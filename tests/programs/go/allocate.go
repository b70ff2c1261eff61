// Allocates heavily, so that it also runs on the system stack and is preempted.
package main

import "syscall"

var kept [1024][]byte

func fill(data []byte) {
	for i := range data {
		data[i] = byte(i) + data[i/2]
	}
}

//go:noinline
func allocate(round int) {
	data := make([]byte, 64+round%512)
	fill(data)
	kept[round%len(kept)] = data
}

//go:noinline
func churn() {
	for round := 0; round < 100000; round++ {
		allocate(round)
	}
}

func main() {
	var usage syscall.Rusage
	for ; usage.Utime.Nano() < 6e8; syscall.Getrusage(syscall.RUSAGE_SELF, &usage) {
		churn()
	}
}
