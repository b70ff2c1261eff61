// Runs without Go's runtime, from `entry`, so nothing here may check the size of its stack.
package main

var sink int

//go:nosplit
//go:noinline
func leaf(x int) int {
	return x*3 + sink
}

func inlined(x int) int {
	return leaf(x) + 1
}

//go:nosplit
//go:noinline
func withArray(x int) int {
	var array [40]int
	array[x%40] = inlined(x)
	if x&1 == 0 {
		return array[sink%40]
	}
	return array[3] + leaf(x)
}

//go:nosplit
//go:noinline
func entry() int {
	for i := 0; i < 4; i++ {
		sink = withArray(i) & 1
	}
	return 0
}

func main() {
	sink = entry()
}
