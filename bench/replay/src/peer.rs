//! The framehop crate's walker, with its default cache.

use crate::recording::{Mapping, Process, Sample};
use crate::{Walker, MOST_FRAMES};
use framehop::aarch64::{CacheAarch64, PtrAuthMask, UnwindRegsAarch64, UnwinderAarch64};
use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64};
use framehop::{ExplicitModuleSectionInfo, Module, Unwinder};
use object::{Object, ObjectSection, ObjectSegment};

type Bytes = &'static [u8];

fn module(map: &Mapping) -> Option<Module<Bytes>> {
    let file = object::File::parse(map.image).ok()?;
    let span = |name| {
        file.section_by_name(name)
            .map(|s| s.address()..s.address() + s.size())
    };
    let data = |name| file.section_by_name(name).and_then(|s| s.data().ok());
    let text = span(".text")?;
    let code = file
        .segments()
        .find(|s| (s.address()..s.address() + s.size()).contains(&text.start))?;
    let bias = (map.start - map.file_offset + code.file_range().0) - code.address();
    let base_svma = file.segments().next()?.address();
    let sections = ExplicitModuleSectionInfo {
        base_svma,
        text_svma: Some(text),
        text: data(".text"),
        got_svma: span(".got"),
        eh_frame_svma: span(".eh_frame"),
        eh_frame: data(".eh_frame"),
        eh_frame_hdr_svma: span(".eh_frame_hdr"),
        eh_frame_hdr: data(".eh_frame_hdr"),
        ..Default::default()
    };
    Some(Module::new(
        String::new(),
        map.start..map.end,
        bias + base_svma,
        sections,
    ))
}

struct Framehop<U: Unwinder, F> {
    unwinder: U,
    cache: U::Cache,
    first_frame: F,
    frames: Vec<u64>,
}

fn with_modules<U, F>(
    process: &Process,
    mut unwinder: U,
    cache: U::Cache,
    first_frame: F,
) -> Framehop<U, F>
where
    U: Unwinder<Module = Module<Bytes>>,
{
    process
        .mappings
        .iter()
        .filter_map(module)
        .for_each(|module| unwinder.add_module(module));
    Framehop {
        unwinder,
        cache,
        first_frame,
        frames: Vec::with_capacity(MOST_FRAMES),
    }
}

pub fn x86_64(process: &Process) -> impl Walker + use<> {
    let first = |r: &[u64; 48]| (r[16], UnwindRegsX86_64::new(r[16], r[7], r[6]));
    with_modules(
        process,
        UnwinderX86_64::<Bytes>::new(),
        CacheX86_64::new(),
        first,
    )
}

pub fn aarch64(process: &Process) -> impl Walker + use<> {
    let mask = PtrAuthMask(u64::MAX >> 16);
    let first = move |r: &[u64; 48]| {
        (
            r[32],
            UnwindRegsAarch64::new_with_ptr_auth_mask(mask, r[30], r[31], r[29]),
        )
    };
    with_modules(
        process,
        UnwinderAarch64::<Bytes>::new(),
        CacheAarch64::new(),
        first,
    )
}

impl<U: Unwinder, F: Fn(&[u64; 48]) -> (u64, U::UnwindRegs)> Walker for Framehop<U, F> {
    fn walk(&mut self, sample: &Sample) -> usize {
        let mut read = |address: u64| {
            let offset = address.wrapping_sub(sample.sp) as usize;
            let word = sample.stack.get(offset..offset.wrapping_add(8)).ok_or(())?;
            Ok(u64::from_le_bytes(word.try_into().unwrap()))
        };
        let (pc, registers) = (self.first_frame)(&sample.registers.value);
        let mut frames = self
            .unwinder
            .iter_frames(pc, registers, &mut self.cache, &mut read);
        self.frames.clear();
        while let (true, Ok(Some(frame))) = (self.frames.len() < MOST_FRAMES, frames.next()) {
            self.frames.push(frame.address());
        }
        std::hint::black_box(&self.frames).len()
    }
}
