package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"holdfast/tools/faults/history"
)

const verbsInACommit = 100

// lane is what a worker still owes for the deliveries that it has had in a row. As docs/queues.md
// asks, a verb that may have been lost is sent again before any plain commit.
type lane struct {
	partition int32
	end       int64
	verbs     []string
	batches   []batch
}

func (w *worker) workLane(usesNewProtocol bool) {
	topic := w.topic(w.queue) + ".queue"
	options := []kgo.Opt{
		kgo.ConsumerGroup(w.topic(w.queue)), kgo.ConsumeTopics(topic), kgo.DisableAutoCommit(),
		kgo.SessionTimeout(6 * time.Second), kgo.HeartbeatInterval(time.Second), kgo.RebalanceTimeout(5 * time.Second),
	}
	if usesNewProtocol {
		options = append(options, kgo.ServerSideBalancer())
	}
	// Some pass for librdkafka, whose last job holdfast delivers again if the worker is lost.
	isTentative := usesNewProtocol && w.queue != history.OrderedQueue
	if isTentative {
		options = append(options, kgo.SoftwareNameAndVersion("librdkafka", "0"))
	}
	client := w.client(options...)
	var current lane
	for {
		records, event := w.poll(client)
		for len(records) > 0 {
			first := records[0]
			count := 1
			for count < len(records) && records[count].Partition == first.Partition && records[count].Offset == first.Offset+int64(count) {
				count++
			}
			event.EndsTentatively = isTentative
			if first.Partition != current.partition || first.Offset != current.end {
				// A new grant; or the old one from its last commit, which repeats all that is owed.
				current = lane{partition: first.Partition}
			}
			w.workDeliveries(&current, records[:count], event)
			records = records[count:]
		}
		if len(current.batches) > 0 {
			w.settleLane(client, topic, &current)
		}
	}
}

func header(record *kgo.Record, name string) int64 {
	for _, header := range record.Headers {
		if header.Key == name {
			return get(strconv.ParseInt(string(header.Value), 10, 64))
		}
	}
	log.Fatalf("a record of %s lacks %s", record.Topic, name)
	return 0
}

func (w *worker) workDeliveries(l *lane, records []*kgo.Record, event history.Event) {
	names := [...]string{history.Release: "release", history.Reject: "reject"}
	for _, record := range records {
		entry := history.Entry{Partition: int32(header(record, "holdfast-partition")), Offset: header(record, "holdfast-offset"), ID: idOf(record)}
		entry.Verdict = verdict(entry.ID, int(header(record, "holdfast-deliveries")))
		if entry.Verdict != history.Accept {
			l.verbs = append(l.verbs, fmt.Sprintf("%s=%d", names[entry.Verdict], record.Offset))
		}
		event.Entries = append(event.Entries, entry)
		l.end = record.Offset + 1
	}
	l.batches = append(l.batches, w.finish(event))
}

func (w *worker) settleLane(client *kgo.Client, topic string, l *lane) {
	var err error
	for len(l.verbs) > 0 && err == nil {
		count := min(len(l.verbs), verbsInACommit)
		if err = commit(client, topic, l, "holdfast:"+strings.Join(l.verbs[:count], ";")); err == nil {
			l.verbs = l.verbs[count:]
		}
	}
	if err == nil {
		err = commit(client, topic, l, "")
	}
	if err == nil {
		for _, batch := range l.batches {
			w.confirm(batch, [history.Partitions]bool{true, true, true})
		}
		l.batches = nil
		return
	}
	log.Println(history.Queues[w.queue], "commit:", err)
	endsLane := []error{kerr.IllegalGeneration, kerr.UnknownMemberID, kerr.InvalidRequest, kerr.OffsetOutOfRange}
	if slices.Contains(endsLane, err) {
		l.verbs, l.batches = nil, nil
	}
}

func commit(client *kgo.Client, topic string, l *lane, metadata string) error {
	ctx, cancel := context.WithTimeout(context.Background(), ackTime)
	defer cancel()
	ctx = kgo.PreCommitFnContext(ctx, func(request *kmsg.OffsetCommitRequest) error {
		if len(request.Topics) == 0 {
			return errors.New("the client has given up the lane")
		}
		request.Topics[0].Partitions[0].Metadata = &metadata
		return nil
	})
	outcome := errors.New("the client sent nothing")
	offsets := map[string]map[int32]kgo.EpochOffset{topic: {l.partition: {Epoch: -1, Offset: l.end}}}
	client.CommitOffsetsSync(ctx, offsets, func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, response *kmsg.OffsetCommitResponse, err error) {
		if err != nil {
			outcome = err
		} else if len(response.Topics) == 1 && len(response.Topics[0].Partitions) == 1 {
			outcome = kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
		}
	})
	return outcome
}
