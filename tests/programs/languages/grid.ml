let ( +| ) a b = (a * 3) + b
let work n = n +| 1
let () = print_int (work (Array.length Sys.argv))
