//! Iterators and closures, which all end up inlined into two functions.
#![no_std]

#[panic_handler]
fn on_panic(_: &core::panic::PanicInfo) -> ! {
    core::arch::wasm32::unreachable()
}

#[inline(never)]
fn checksum(bytes: &[u8], step: usize) -> u32 {
    bytes
        .iter()
        .step_by(step.max(1))
        .filter(|byte| byte.is_ascii_alphanumeric())
        .fold(7, |sum, &byte| sum.rotate_left(5) ^ u32::from(byte))
}

#[no_mangle]
pub extern "C" fn run(seed: u32, step: usize) -> u32 {
    let mut bytes = [0u8; 40];
    for (index, byte) in bytes.iter_mut().enumerate() {
        *byte = seed.wrapping_mul(index as u32).saturating_add(48) as u8;
    }
    checksum(&bytes, step).wrapping_add(checksum(&bytes[..step.min(40)], 1))
}
