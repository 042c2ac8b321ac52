// The checker of the fault campaign: check FOLDER.
//
// It reads a history, prints a report as JSON, and exits with 1 if a promise was broken, or with 2
// if the history cannot be judged. It knows nothing of the rig, of holdfast or of Kafka.
package main

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
)

// The ways in which a promise can be broken.
const (
	lostWrite        = "acknowledged write is not in the log"
	lostAcks0        = "acks=0 write that reached holdfast is not in the log"
	acks0Order       = "acks=0 writes of one connection are out of order"
	unfinished       = "record is neither accepted nor dead-lettered"
	acceptedUnworked = "record was accepted, but no worker finished it"
	ackCameBack      = "confirmed ack came back"
	keyOrder         = "key order was broken"
	abortedDelivered = "aborted record was delivered"
	notInLog         = "delivery or dead letter is not in the log"
	damaged          = "record is not what its producer wrote"
	early            = "delayed record came early"
	noOutput         = "input has neither an output nor a dead letter"
	secondOutput     = "input has a second output"
	outputAndLetter  = "input has both an output and a dead letter"
	abortedOutput    = "output is of no transaction that was to commit"
	forbiddenChange  = "forbidden change took effect"
	rigFailure       = "holdfast crashed or stalled"
)

const examplesKept = 5

type violation struct {
	Count    int      `json:"count"`
	Examples []string `json:"examples"`
}

type report struct {
	Violations map[string]*violation `json:"violations"`
	// All add up over runs.
	Counts map[string]int `json:"counts"`
	// Seconds for which a queue stood still, by what befell its owner.
	Outages map[string][]float64 `json:"outages"`
}

func (r *report) violate(kind, format string, details ...any) {
	if r.Violations[kind] == nil {
		r.Violations[kind] = &violation{}
	}
	v := r.Violations[kind]
	if v.Count++; v.Count <= examplesKept {
		v.Examples = append(v.Examples, fmt.Sprintf(format, details...))
	}
}

func check(folder string) (*report, error) {
	r := &report{map[string]*violation{}, map[string]int{}, map[string][]float64{}}
	run, err := readRun(folder, r)
	if err != nil {
		return nil, err
	}
	run.checkRecords()
	run.checkAcks0()
	run.checkKeyOrder()
	run.checkOutputs()
	run.checkChanges()
	run.measureOutages()
	for _, fault := range run.notes["fault"] {
		r.Counts["faults"]++
		r.Counts["fault: "+fault.What]++
	}
	for _, count := range run.notes["count"] {
		r.Counts[count.What] += count.Count
	}
	for _, record := range run.notes["damaged"] {
		r.violate(damaged, "%s, to %s at %s: %s", record.Subject, record.What, seconds(record.At), record.Value)
	}
	for _, failure := range run.notes["failure"] {
		r.violate(rigFailure, "%s, at %s", failure.What, seconds(failure.At))
	}
	return r, nil
}

func seconds(microseconds int64) string { return fmt.Sprintf("%.3f", float64(microseconds)/1e6) }

// measureOutages takes the longest time between two confirmations of a queue.
func (run *run) measureOutages() {
	for _, times := range run.confirmations {
		slices.Sort(times)
	}
	for _, outage := range run.notes["outage"] {
		for _, queue := range outage.Queues {
			times := run.confirmations[queue]
			first, _ := slices.BinarySearch(times, outage.At)
			longest := int64(0)
			for i := max(first, 1); i < len(times) && times[i-1] <= outage.Until; i++ {
				longest = max(longest, times[i]-max(times[i-1], outage.At))
			}
			run.Outages[outage.What] = append(run.Outages[outage.What], float64(longest/1000)/1000)
		}
	}
}

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: check FOLDER")
		os.Exit(2)
	}
	r, err := check(os.Args[1])
	if err == nil {
		out := json.NewEncoder(os.Stdout)
		out.SetIndent("", " ")
		err = out.Encode(r)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "check:", err)
		os.Exit(2)
	}
	os.Exit(min(len(r.Violations), 1))
}
