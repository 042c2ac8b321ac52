package main

import (
	"context"
	"log"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"holdfast/tools/faults/history"
)

// ackResults gathers the answers to one batch, which the client may send in several requests.
type ackResults struct {
	lock           sync.Mutex
	passed, failed [history.Partitions]bool
}

func (r *ackResults) add(_ *kgo.Client, results kgo.ShareAckResults) {
	r.lock.Lock()
	defer r.lock.Unlock()
	for _, result := range results {
		if result.Err == nil {
			r.passed[result.Partition] = true
		} else {
			r.failed[result.Partition] = true
		}
	}
}

// take gives the partitions that have had only good answers since the last call.
func (r *ackResults) take() (confirmed [history.Partitions]bool) {
	r.lock.Lock()
	defer r.lock.Unlock()
	for partition := range confirmed {
		confirmed[partition] = r.passed[partition] && !r.failed[partition]
		r.passed[partition], r.failed[partition] = false, false
	}
	return confirmed
}

func (w *worker) workShare() {
	var results ackResults
	client := w.client(kgo.ShareGroup(w.topic(w.queue)), kgo.ConsumeTopics(w.topic(w.queue)),
		kgo.ShareMaxRecords(2000), kgo.ShareAckCallback(results.add))
	statuses := [...]kgo.AckStatus{history.Accept: kgo.AckAccept, history.Release: kgo.AckRelease, history.Reject: kgo.AckReject}
	for {
		records, event := w.poll(client)
		if len(records) == 0 {
			continue
		}
		for _, record := range records {
			id := w.identify(record)
			event.Entries = append(event.Entries, history.Entry{
				Partition: record.Partition, Offset: record.Offset, ID: id, Verdict: verdict(id, int(record.DeliveryCount())),
			})
		}
		batch := w.finish(event)
		results.take()
		for i, record := range records {
			record.Ack(statuses[event.Entries[i].Verdict])
		}
		ctx, cancel := context.WithTimeout(context.Background(), ackTime)
		if err := client.FlushAcks(ctx); err == nil {
			w.confirm(batch, results.take())
		} else {
			log.Println(history.Queues[w.queue], "acknowledge:", err)
		}
		cancel()
	}
}
