// The benchmark's workloads, written for Go.
package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"os"
	"runtime"
	"strconv"
	"sync"
	"time"
)

const (
	batch = 1024
	usage = "usage: echo BUFFER_BYTES | create-join|spawn|handoff|yield MILLISECONDS | park GOROUTINES"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func echo(conn net.Conn, bufferSize int) {
	defer conn.Close()
	buffer := make([]byte, bufferSize)
	for {
		got, err := conn.Read(buffer)
		if err != nil {
			return
		}
		if _, err := conn.Write(buffer[:got]); err != nil {
			return
		}
	}
}

func serve(bufferSize int) {
	config := net.ListenConfig{KeepAlive: -1} // no other side pays for setting it
	listener, err := config.Listen(context.Background(), "tcp4", "127.0.0.1:0")
	check(err)
	fmt.Println(listener.Addr().(*net.TCPAddr).Port)
	for {
		conn, err := listener.Accept()
		check(err)
		go echo(conn, bufferSize)
	}
}

func spawnInBatches(count, size int) {
	var group sync.WaitGroup
	for done := 0; done < count; done += size {
		group.Add(size)
		for i := 0; i < size; i++ {
			go group.Done()
		}
		group.Wait()
	}
}

func handoff(count int) {
	ping, pong := make(chan int), make(chan int)
	go func() {
		for i := range ping {
			pong <- i
		}
	}()
	for i := 0; i < count/2; i++ {
		ping <- i
		<-pong
	}
	close(ping)
}

func yieldInTurn(count int) {
	var group sync.WaitGroup
	keepYielding := func() {
		for i := 0; i < count/2; i++ {
			runtime.Gosched()
		}
		group.Done()
	}
	group.Add(2)
	go keepYielding()
	keepYielding()
	group.Wait()
}

func park(count int) {
	var arrived, ended sync.WaitGroup
	release := make(chan struct{})
	checkpoint("empty")
	arrived.Add(count)
	ended.Add(count)
	for i := 0; i < count; i++ {
		go func() {
			arrived.Done()
			<-release
			ended.Done()
		}()
	}
	arrived.Wait()
	checkpoint("parked")
	close(release)
	ended.Wait()
	checkpoint("released")
}

// checkpoint waits while the driver looks at this process.
func checkpoint(name string) {
	fmt.Println(name)
	_, err := os.Stdin.Read(make([]byte, 1))
	check(err)
}

// timeOperation doubles the count until one batch lasts long enough, and prints its cost per operation.
func timeOperation(milliseconds int, operation func(count int)) {
	operation(batch) // warm-up
	for count := batch; ; count *= 2 {
		start := time.Now()
		operation(count)
		if elapsed := time.Since(start); elapsed.Milliseconds() >= int64(milliseconds) {
			fmt.Printf("ns=%.2f\n", float64(elapsed)/float64(count))
			return
		}
	}
}

func main() {
	if len(os.Args) != 3 {
		log.Fatal(usage)
	}
	number, err := strconv.Atoi(os.Args[2])
	check(err)
	switch os.Args[1] {
	case "echo":
		serve(number)
	case "create-join":
		timeOperation(number, func(count int) { spawnInBatches(count, 1) })
	case "spawn":
		timeOperation(number, func(count int) { spawnInBatches(count, batch) })
	case "handoff":
		timeOperation(number, handoff)
	case "yield":
		timeOperation(number, yieldInTurn)
	case "park":
		park(number)
	default:
		log.Fatal(usage)
	}
}
