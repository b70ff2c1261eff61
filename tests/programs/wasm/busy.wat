;; A guest for examples/wasmtime. The tests rename $spin to make a second module of it.
(module
  (import "host" "next" (func $next))
  (memory 1)

  (func $run (export "run") (param i32)
    (call $f)
    (call $next))

  ;; Wasmtime demangles this name to "float".
  (func $f
    (call $spin (i32.const 100000000)))

  (func $spin (param $left i32)
    (loop $again
      (i32.store (i32.const 0) (i32.mul (i32.load (i32.const 0)) (local.get $left)))
      (br_if $again (local.tee $left (i32.sub (local.get $left) (i32.const 1))))))

  (func $trap (export "trap") (param i32)
    unreachable))
