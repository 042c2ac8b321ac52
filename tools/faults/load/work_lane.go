package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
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

// goesOnWith is false for a new grant; or the old one from its last commit, which repeats all that
// is owed.
func (l *lane) goesOnWith(record *kgo.Record) bool {
	return record.Partition == l.partition && record.Offset == l.end
}

// runs splits records where they are not deliveries in a row.
func runs(records []*kgo.Record) iter.Seq[[]*kgo.Record] {
	return func(yield func([]*kgo.Record) bool) {
		for len(records) > 0 {
			first, count := records[0], 1
			for count < len(records) && records[count].Partition == first.Partition && records[count].Offset == first.Offset+int64(count) {
				count++
			}
			if !yield(records[:count]) {
				return
			}
			records = records[count:]
		}
	}
}

func (w *worker) queueTopic() string { return w.topic(w.queue) + ".queue" }

func (w *worker) laneOptions(usesNewProtocol bool) []kgo.Opt {
	options := []kgo.Opt{
		kgo.ConsumerGroup(w.topic(w.queue)), kgo.ConsumeTopics(w.queueTopic()),
		kgo.SessionTimeout(6 * time.Second), kgo.HeartbeatInterval(time.Second), kgo.RebalanceTimeout(5 * time.Second),
	}
	if usesNewProtocol {
		options = append(options, kgo.ServerSideBalancer())
	}
	return options
}

func (w *worker) workLane(usesNewProtocol bool) {
	options := append(w.laneOptions(usesNewProtocol), kgo.DisableAutoCommit())
	// Some pass for librdkafka, whose last job holdfast delivers again if the worker is lost.
	isTentative := usesNewProtocol && w.queue != history.OrderedQueue
	if isTentative {
		options = append(options, kgo.SoftwareNameAndVersion("librdkafka", "0"))
	}
	client := w.client(options...)
	var current lane
	for {
		records, event := w.poll(client)
		event.EndsTentatively = isTentative
		for run := range runs(records) {
			if !current.goesOnWith(run[0]) {
				current = lane{partition: run[0].Partition}
			}
			w.workDeliveries(&current, run, event)
		}
		if len(current.batches) > 0 {
			w.settleLane(client, w.queueTopic(), &current)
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

// deliveries accepts them all.
func (w *worker) deliveries(records []*kgo.Record) []history.Entry {
	entries := make([]history.Entry, len(records))
	for i, record := range records {
		entries[i] = history.Entry{Partition: int32(header(record, "holdfast-partition")), Offset: header(record, "holdfast-offset"), ID: w.identify(record)}
	}
	return entries
}

func (w *worker) workDeliveries(l *lane, records []*kgo.Record, event history.Event) {
	names := [...]string{history.Release: "release", history.Reject: "reject"}
	event.Entries = w.deliveries(records)
	for i, record := range records {
		entry := &event.Entries[i]
		entry.Verdict = verdict(entry.ID, int(header(record, "holdfast-deliveries")))
		if entry.Verdict != history.Accept {
			l.verbs = append(l.verbs, fmt.Sprintf("%s=%d", names[entry.Verdict], record.Offset))
		}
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
			w.confirm(batch, allPartitions)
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
	outcome := errNothingSent
	offsets := map[string]map[int32]kgo.EpochOffset{topic: {l.partition: {Epoch: -1, Offset: l.end}}}
	client.CommitOffsetsSync(ctx, offsets, func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, response *kmsg.OffsetCommitResponse, err error) {
		outcome = commitOutcome(response, err)
	})
	return outcome
}

var errNothingSent = errors.New("the client sent no offset for one lane")

func commitOutcome(response *kmsg.OffsetCommitResponse, err error) error {
	if err != nil {
		return err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return errNothingSent
	}
	return kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
}
