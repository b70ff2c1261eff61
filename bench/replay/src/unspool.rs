//! libunspool's walker, through its public API.

use crate::recording::{Process, Registers, Sample};
use crate::{Walker, MOST_FRAMES};
use std::ffi::{c_char, c_void};
use std::ptr::{null, null_mut};

type Handle = *mut c_void;
type Frame = [u64; 4];

#[repr(C)]
struct Mapping(usize, u64, u64, u64, Handle, Handle);

#[repr(C)]
struct Snapshot {
    size: usize,
    arch: u32,
    space: Handle,
    registers: *const Registers,
    stack: *const u8,
    stack_size: usize,
    stack_address: u64,
    defaults: [u64; 3],
}

#[link(name = "unspool")]
extern "C" {
    fn unspool_module_from_image(
        name: *const c_char,
        data: *const u8,
        size: usize,
        options: *const c_void,
        error: Handle,
    ) -> Handle;
    fn unspool_module_close(module: Handle);
    fn unspool_space_new(error: Handle) -> Handle;
    fn unspool_space_map(space: Handle, mapping: &Mapping, error: Handle) -> bool;
    fn unspool_space_free(space: Handle);
    fn unspool_walker_new(options: *const c_void, error: Handle) -> Handle;
    fn unspool_walker_free(walker: Handle);
    fn unspool_walk(
        walker: Handle,
        snapshot: &Snapshot,
        frames: *mut Frame,
        capacity: usize,
        end: Handle,
    ) -> usize;
}

pub struct Unspool {
    arch: u32,
    space: Handle,
    walker: Handle,
    frames: Vec<Frame>,
}

impl Unspool {
    pub fn new(process: &Process) -> Self {
        // SAFETY: the images are never freed, and the structs above mirror unspool/unwind.h.
        unsafe {
            let space = unspool_space_new(null_mut());
            for map in &process.mappings {
                let module = unspool_module_from_image(
                    c"image".as_ptr(),
                    map.image.as_ptr(),
                    map.image.len(),
                    null(),
                    null_mut(),
                );
                let mapping = Mapping(
                    size_of::<Mapping>(),
                    map.start,
                    map.end,
                    map.file_offset,
                    module,
                    null_mut(),
                );
                assert!(unspool_space_map(space, &mapping, null_mut()));
                unspool_module_close(module);
            }
            Self {
                arch: if process.is_aarch64 { 2 } else { 1 },
                space,
                walker: unspool_walker_new(null(), null_mut()),
                frames: vec![[0; 4]; MOST_FRAMES],
            }
        }
    }
}

impl Walker for Unspool {
    fn walk(&mut self, sample: &Sample) -> usize {
        let snapshot = Snapshot {
            size: size_of::<Snapshot>(),
            arch: self.arch,
            space: self.space,
            registers: &sample.registers,
            stack: sample.stack.as_ptr(),
            stack_size: sample.stack.len(),
            stack_address: sample.sp,
            defaults: [0; 3],
        };
        // SAFETY: the sample outlives the call, and `frames` has this capacity.
        unsafe {
            unspool_walk(
                self.walker,
                &snapshot,
                self.frames.as_mut_ptr(),
                MOST_FRAMES,
                null_mut(),
            )
        }
    }
}

impl Drop for Unspool {
    fn drop(&mut self) {
        // SAFETY: nothing else holds these.
        unsafe {
            unspool_walker_free(self.walker);
            unspool_space_free(self.space);
        }
    }
}
