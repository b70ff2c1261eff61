//! replay PERF_DATA [SYMFS]
//!
//! Walks the samples of a recording's busiest process with unspool and with framehop. Prints, for
//! each, the frames found and the nanoseconds a frame: with new modules and caches, and then warm.

mod peer;
mod recording;
mod unspool;

use recording::{Process, Sample};
use std::time::{Duration, Instant};

const ROUNDS: usize = 7;
/// Samples are copied next to the processor in groups of this many, outside the time measured.
const GROUP: usize = 24;
pub const MOST_FRAMES: usize = 1024;

pub trait Walker {
    /// Returns the number of frames.
    fn walk(&mut self, sample: &Sample) -> usize;
}

fn pass(walker: &mut impl Walker, samples: &[Sample]) -> (Duration, usize) {
    let (mut time, mut frames) = (Duration::ZERO, 0);
    for group in samples.chunks(GROUP) {
        let group = group.to_vec();
        let start = Instant::now();
        frames += group
            .iter()
            .map(|sample| walker.walk(sample))
            .sum::<usize>();
        time += start.elapsed();
    }
    (time, frames)
}

fn measure<W: Walker>(name: &str, process: &Process, new: impl Fn(&Process) -> W) {
    let (mut cold, mut warm, mut frames) = (Duration::MAX, Duration::MAX, 0);
    for _ in 0..ROUNDS {
        let start = Instant::now();
        let mut walker = new(process);
        cold = cold.min(start.elapsed() + pass(&mut walker, &process.samples).0);
        let second = pass(&mut walker, &process.samples);
        (warm, frames) = (warm.min(second.0), second.1);
    }
    let each = |time: Duration| time.as_nanos() as f64 / frames as f64;
    println!("{name} {frames} {:.2} {:.2}", each(cold), each(warm));
}

fn main() {
    let mut arguments = std::env::args().skip(1);
    let path = arguments.next().expect("name a recording");
    let process = recording::read(&path, &arguments.next().unwrap_or_default());
    measure("unspool", &process, unspool::Unspool::new);
    if process.is_aarch64 {
        measure("framehop", &process, peer::aarch64);
    } else {
        measure("framehop", &process, peer::x86_64);
    }
}
