//! Spends its time in a function with a mangled name.

mod shapes {
    pub struct Grid<T>(pub T);

    impl<T: Copy> Grid<T> {
        #[inline(never)]
        pub fn fill(&mut self, value: T) {
            for _ in 0..1_000_000 {
                self.0 = std::hint::black_box(value);
            }
        }
    }
}

fn main() {
    let mut grid = shapes::Grid(0u32);
    for value in 0..600 {
        grid.fill(value);
    }
    std::hint::black_box(grid.0);
}
