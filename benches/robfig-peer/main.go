// robfig/cron doing the work of benches/speed/library.rs. It prints one figure.
package main

import (
	"fmt"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/robfig/cron"
)

func nextSlot(expression string) float64 {
	parser := cron.NewParser(cron.Second | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow)
	schedule, err := parser.Parse(expression)
	if err != nil {
		panic(err)
	}
	start := time.Now()
	for round := 0; round < 1000; round++ {
		after := time.Unix(1798761600, 0)
		for slot := 0; slot < 100; slot++ {
			after = schedule.Next(after)
		}
	}
	return float64(time.Since(start).Nanoseconds()) / 100000
}

func cpuMilliseconds() float64 {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e6
}

func busy() float64 {
	var runs uint64
	scheduler := cron.New(cron.WithSeconds())
	for number := 0; number < 10000; number++ {
		scheduler.AddFunc("* * * * * *", func() { atomic.AddUint64(&runs, 1) })
	}
	before := cpuMilliseconds()
	scheduler.Start()
	time.Sleep(5 * time.Second)
	<-scheduler.Stop().Done()
	return (cpuMilliseconds() - before) / float64(runs) * 10000
}

func main() {
	if os.Args[1] == "next" {
		fmt.Println(nextSlot(os.Args[2]))
	} else {
		fmt.Println(busy())
	}
}
