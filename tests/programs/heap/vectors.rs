//! Rust's default allocator.
use std::hint::black_box;

#[repr(align(256))]
struct Wide([u8; 2048]);

#[inline(never)]
#[no_mangle]
fn leak_three() {
    std::mem::forget(black_box(Vec::<u8>::with_capacity(3_000_000)));
    std::mem::forget(black_box(vec![0u8; 200_000]));
    black_box(&Box::leak(black_box(Box::new(Wide([1; 2048])))).0);
    drop(black_box(Vec::<u8>::with_capacity(50_000)));
}

fn main() {
    leak_three();
    black_box(());
}
