// AssemblyScript, for its source maps. run() ends by dividing by zero.
class Point { constructor(public x: f64, public y: f64) {} }
export function share(a: i32, b: i32): i32 { return a / b; }
export function run(n: i32): string {
  const m = new Map<string, Point>();
  for (let i = 0; i < n; i++) m.set(i.toString(), new Point(Math.sin(i), share(10, n - i - 1)));
  return m.keys().join(",");
}
