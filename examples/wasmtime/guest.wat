;; Goes down `depth` more levels, and then calls the host.
(module $guest
  (import "host" "next" (func $next))

  (func $run (export "run") (param $depth i32)
    (if (local.get $depth)
      (then (call $descend (local.get $depth)))
      (else (call $leave))))

  (func $descend (param $depth i32)
    (call $run (i32.sub (local.get $depth) (i32.const 1))))

  (func $leave
    (call $next))

  (func (export "trap") (param i32)
    unreachable))
