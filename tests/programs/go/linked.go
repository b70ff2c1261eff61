// The smallest program with an inlined call.
package main

func square(n int) int { return n * n * 7 }

//go:noinline
func outer(n int) int { return square(n) + 1 }

func main() { println(outer(3)) }
