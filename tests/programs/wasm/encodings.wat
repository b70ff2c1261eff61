;; An instruction for each kind of operand. It is never run, so its types need not agree.
(module
  (type $type (func (param i32) (result i32 i32)))
  (memory 1 1 shared) (memory $second 1) (table 1 funcref) (tag $tag)
  (global (mut i32) (i32.const 0)) (data "") (elem func 0)
  (func (local i32 f64)
    block (type $type) loop if else br 1 br_if 1 br_table 0 1 2 end end end
    try throw $tag catch $tag rethrow 0 catch_all end try delegate 0
    call 0 call_indirect (type $type) return_call 0 return_call_indirect (type $type)
    select select (result f64) local.tee 0 global.set 0 table.get 0 table.set 0
    i32.load offset=300 i64.store32 $second offset=1 memory.size memory.grow
    i32.const -300 i64.const 0x123456789abcdef f32.const 1.1 f64.const 1.1 i64.extend32_s
    ref.null func ref.is_null ref.func 0
    i64.trunc_sat_f64_u memory.init 0 data.drop 0 memory.copy memory.fill
    table.init 0 elem.drop 0 table.copy table.grow 0 table.fill 0
    v128.store offset=300 v128.const i64x2 -1 -1 i8x16.shuffle 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15
    i8x16.swizzle f64x2.splat i8x16.extract_lane_s 1 f64x2.replace_lane 1 i8x16.eq v128.any_true
    v128.load8_lane 1 v128.store64_lane offset=300 1 v128.load64_zero f32x4.demote_f64x2_zero i32x4.add
    memory.atomic.notify memory.atomic.wait64 atomic.fence i32.atomic.load i64.atomic.rmw32.cmpxchg_u
    nop))
