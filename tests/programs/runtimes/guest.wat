;; Calls left or right for each bit of a path, asks the host what to do, and does that.
(module
  (import "host" "next" (func $next (result i32)))
  (memory (export "memory") 1)

  (func $act (local $ending i32)
    (local.set $ending (call $next))
    (if (i32.eq (local.get $ending) (i32.const 1)) (then unreachable))
    (if (i32.eq (local.get $ending) (i32.const 2))
      (then (i32.store (i32.const 0x20000) (local.get $ending))))
    (if (i32.eq (local.get $ending) (i32.const 3))
      (then
        (i32.store (i32.const 0) (i32.const 1))
        (loop $spin (br_if $spin (i32.load (i32.const 0)))))))

  (func $left (param $path i32)
    (if (i32.eq (local.get $path) (i32.const 1)) (then (call $act) (return)))
    (if (i32.and (local.get $path) (i32.const 1))
      (then (call $right (i32.shr_u (local.get $path) (i32.const 1))))
      (else (call $left (i32.shr_u (local.get $path) (i32.const 1))))))

  (func $right (param $path i32)
    (call $left (local.get $path)))

  (export "run" (func $left)))
