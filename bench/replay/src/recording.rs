//! One process of a recording, held in memory.

use linux_perf_data::linux_perf_event_reader::EventRecord;
use linux_perf_data::{PerfFileReader, PerfFileRecord};
use std::collections::HashMap;
use std::{fs::File, io::BufReader};

/// For each DWARF register of x86-64, the kernel's number. Those of aarch64 are the same in both.
const X86_64_REGISTERS: [u64; 17] = [0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23, 8];

#[derive(Clone)]
#[repr(C)]
pub struct Registers {
    pub known: u64,
    pub value: [u64; 48],
}

#[derive(Clone)]
pub struct Sample {
    pub registers: Registers,
    pub sp: u64,
    pub stack: Vec<u8>,
}

pub struct Mapping {
    pub start: u64,
    pub end: u64,
    pub file_offset: u64,
    pub image: &'static [u8],
}

#[derive(Default)]
pub struct Process {
    pub is_aarch64: bool,
    pub mappings: Vec<Mapping>,
    pub samples: Vec<Sample>,
}

pub fn read(path: &str, symfs: &str) -> Process {
    let file = BufReader::new(File::open(path).expect("the recording cannot be opened"));
    let PerfFileReader {
        mut perf_file,
        mut record_iter,
    } = PerfFileReader::parse_file(file).unwrap();
    let is_aarch64 = perf_file.arch().unwrap() == Some("aarch64");
    let numbers: Vec<u64> = if is_aarch64 {
        (0..33).collect()
    } else {
        X86_64_REGISTERS.into()
    };
    let mut processes: HashMap<i32, Process> = HashMap::new();
    while let Some(record) = record_iter.next_record(&mut perf_file).unwrap() {
        let PerfFileRecord::EventRecord { record, .. } = record else {
            continue;
        };
        match record.parse().unwrap() {
            EventRecord::Comm(comm) if comm.is_execve => drop(processes.remove(&comm.pid)),
            EventRecord::Mmap2(map) if map.protection & 4 != 0 => {
                let path = String::from_utf8_lossy(&map.path.as_slice()).into_owned();
                if let Ok(image) = std::fs::read(format!("{symfs}{path}")) {
                    processes
                        .entry(map.pid)
                        .or_default()
                        .mappings
                        .push(Mapping {
                            start: map.address,
                            end: map.address + map.length,
                            file_offset: map.page_offset,
                            image: image.leak(),
                        });
                }
            }
            EventRecord::Sample(sample) => {
                let (Some(saved), Some((stack, size))) = (sample.user_regs, sample.user_stack)
                else {
                    continue;
                };
                let mut registers = Registers {
                    known: (1 << numbers.len()) - 1,
                    value: [0; 48],
                };
                for (value, number) in registers.value.iter_mut().zip(&numbers) {
                    *value = saved.get(*number).unwrap();
                }
                processes
                    .entry(sample.pid.unwrap())
                    .or_default()
                    .samples
                    .push(Sample {
                        sp: registers.value[if is_aarch64 { 31 } else { 7 }],
                        registers,
                        stack: stack.as_slice()[..size as usize].to_vec(),
                    });
            }
            _ => {}
        }
    }
    let busiest = processes
        .into_values()
        .max_by_key(|process| process.samples.len());
    Process {
        is_aarch64,
        ..busiest.expect("the recording has no samples")
    }
}
