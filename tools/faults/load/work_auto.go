package main

import (
	"log"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"holdfast/tools/faults/history"
)

const autoCommitInterval = 500 * time.Millisecond

// workAutoCommit leaves commits to franz-go, and only listens for their outcome. It has no way to
// fail a record.
func (w *worker) workAutoCommit(usesNewProtocol bool) {
	var lock sync.Mutex
	var current lane
	var ends []int64 // of current.batches
	onCommit := func(_ *kgo.Client, request *kmsg.OffsetCommitRequest, response *kmsg.OffsetCommitResponse, err error) {
		if err == nil && len(request.Topics) == 0 {
			return
		}
		if err = commitOutcome(response, err); err != nil {
			log.Println(history.Queues[w.queue], "commit:", err)
			return
		}
		lock.Lock()
		defer lock.Unlock()
		committed := request.Topics[0].Partitions[0]
		isOfLane := committed.Partition == current.partition && committed.Offset <= current.end
		for isOfLane && len(ends) > 0 && ends[0] <= committed.Offset {
			w.confirm(current.batches[0], allPartitions)
			current.batches, ends = current.batches[1:], ends[1:]
		}
	}
	client := w.client(append(w.laneOptions(usesNewProtocol), kgo.AutoCommitInterval(autoCommitInterval), kgo.AutoCommitCallback(onCommit))...)
	for {
		records, event := w.poll(client)
		time.Sleep(jobTime) // during which a commit must not cover these
		lock.Lock()
		for run := range runs(records) {
			if !current.goesOnWith(run[0]) {
				current, ends = lane{partition: run[0].Partition}, nil
			}
			event.Entries = w.deliveries(run)
			current.end = run[len(run)-1].Offset + 1
			current.batches, ends = append(current.batches, w.finish(event)), append(ends, current.end)
		}
		lock.Unlock()
	}
}
