use std::hint::black_box;

extern "C" {
    /// The CPU time that the process has used, in microseconds.
    fn clock() -> std::ffi::c_long;
}

#[no_mangle]
#[inline(never)]
fn leaf() -> u64 {
    let mut sum = 0;
    let mut round = 0;
    while round < 300_000 {
        sum += black_box(round);
        round += 1;
    }
    sum
}

#[no_mangle]
#[inline(never)]
fn inner() -> u64 {
    black_box(leaf()) + 1
}

fn main() {
    while unsafe { clock() } < 600_000 {
        black_box(inner());
    }
}
