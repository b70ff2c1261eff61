// A library for C. Its main goroutine ends at the start, and a later one reuses the struct.
package main

import "C"

import (
	"bytes"
	"os"
	"runtime"
	"sync"
)

func park(started *sync.WaitGroup) {
	started.Done()
	select {}
}

func hasMainGoroutine() bool {
	dump := make([]byte, 1<<16)
	return bytes.Contains(dump[:runtime.Stack(dump, true)], []byte("goroutine 1 "))
}

//export Run
func Run() {
	for hasMainGoroutine() {
		runtime.Gosched()
	}
	var started sync.WaitGroup
	started.Add(20)
	for i := 0; i < 20; i++ {
		go park(&started)
	}
	started.Wait()
	os.Stdout.WriteString("ready\n")
	os.Stdin.Read(make([]byte, 1))
}

func main() {}
