use std::hint::black_box;
use std::time::Instant;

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
    let start = Instant::now();
    while start.elapsed().as_millis() < 600 {
        black_box(inner());
    }
}
