// Leaves its goroutine's stack in each of the ways that Go has. The argument picks one.
package main

/*
extern void callBack(void);
static volatile unsigned sink;
__attribute__((noinline)) static void burn(void) { for (unsigned i = 0; i < 3000000; i++) sink += i; }
__attribute__((noinline)) static void relay(void) { callBack(); sink++; }
*/
import "C"

import (
	"os"
	"runtime"
	"syscall"
)

var kept []byte
var total int

func init() { runtime.LockOSThread() }

//export callBack
func callBack() { C.burn() }

//go:noinline
func throughC() { C.relay() }

//go:noinline
func allocate() { kept = make([]byte, 1<<16) }

//go:noinline
func descend(depth int) int {
	var frame [64]int
	if depth > 0 {
		frame[depth%64] = descend(depth - 1)
	}
	return frame[total%64]
}

// A collection shrinks the stack, so that it must grow again.
//
//go:noinline
func grow() {
	descend(150)
	runtime.GC()
}

//go:noinline
func signal() { syscall.Tgkill(os.Getpid(), os.Getpid(), syscall.SIGURG) }

//go:noinline
func rescue() {
	for i := 0; i < 3000000; i++ {
		total += i
	}
	recover()
}

//go:noinline
func load(from *int) int { return *from }

//go:noinline
func fault() {
	defer rescue()
	load(nil)
}

func secondsUsed() float64 {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
}

func main() {
	scenes := map[string]func(){
		"throughC": throughC, "allocate": allocate, "grow": grow, "signal": signal, "fault": fault,
	}
	for secondsUsed() < 0.5 {
		for i := 0; i < 10; i++ {
			scenes[os.Args[1]]()
		}
	}
}
