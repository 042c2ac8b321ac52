package main

// The roles that look at the brokers themselves, never through holdfast.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"holdfast/tools/faults/history"
)

// retry gives the last error if `try` has not passed within the patience.
func (l load) retry(try func(context.Context) error) error {
	for deadline := time.Now().Add(l.patience); ; time.Sleep(200 * time.Millisecond) {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		err := try(ctx)
		cancel()
		if err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

func (l load) prepare() {
	client := l.direct()
	admin := kadm.NewClient(client)
	create := func(topic string, partitions int32) {
		config := map[string]*string{"min.insync.replicas": new("2"), "retention.ms": new("2592000000")}
		must(l.retry(func(ctx context.Context) error {
			if _, err := admin.CreateTopic(ctx, partitions, 3, config, topic); !errors.Is(err, kerr.TopicAlreadyExists) {
				return err
			}
			return nil
		}))
	}
	l.grantRights(admin)
	for _, topic := range append(l.topics(), l.outputTopic()) {
		create(topic, history.Partitions)
	}
	create(l.vault(), 1)
	must(l.retry(func(ctx context.Context) error {
		return client.ProduceSync(ctx, &kgo.Record{Topic: l.vault(), Value: []byte("keep me")}).FirstErr()
	}))
	l.settle()
	l.describeVault(admin, "before")
}

// settle waits until all replicas are in sync.
func (l load) settle() {
	admin := kadm.NewClient(l.direct())
	must(l.retry(func(ctx context.Context) error {
		topics, err := admin.ListTopicsWithInternal(ctx)
		topics.EachPartition(func(p kadm.PartitionDetail) {
			if p.Leader < 0 || len(p.ISR) < len(p.Replicas) {
				err = fmt.Errorf("%s has only %v in sync", p.Topic, p.ISR)
			}
		})
		return err
	}))
}

func (l load) describeVault(admin *kadm.Client, kind string) {
	facts := map[string]any{}
	must(l.retry(func(ctx context.Context) error {
		topics, err := admin.ListTopics(ctx, l.vault())
		topic := topics[l.vault()]
		if errors.Is(topic.Err, kerr.UnknownTopicOrPartition) && kind == "after" {
			return nil
		}
		starts, startsErr := admin.ListStartOffsets(ctx, l.vault())
		configs, configsErr := admin.DescribeTopicConfigs(ctx, l.vault())
		if err = errors.Join(err, topic.Err, startsErr, starts.Error(), configsErr); err != nil {
			return err
		}
		facts["id"], facts["replicas"], facts["start"] = topic.ID, topic.Partitions[0].Replicas, starts[l.vault()][0].Offset
		for _, config := range configs[0].Configs {
			facts[config.Key] = config.MaybeValue()
		}
		return configs[0].Err
	}))
	for what, value := range facts {
		l.note(history.Note{Kind: kind, Subject: l.vault(), What: what, Value: fmt.Sprint(value)})
	}
}

// describeRetired notes the topics that are back in another shape.
func (l load) describeRetired(topics kadm.TopicDetails) {
	for name, topic := range topics {
		if strings.HasPrefix(name, l.prefix+"-retired-") && len(topic.Partitions) != retiredPartitions {
			l.note(history.Note{Kind: "after", Subject: name, What: "partitions", Value: fmt.Sprint(len(topic.Partitions))})
		}
	}
}

func (l load) floors(ctx context.Context, admin *kadm.Client) (floors history.Floors, err error) {
	for queue := range floors {
		offsets, err := admin.FetchOffsets(ctx, "holdfast."+l.topic(queue))
		if err = errors.Join(err, offsets.Error()); err != nil {
			return floors, err
		}
		for partition, offset := range offsets[l.topic(queue)] {
			floors[queue][partition] = offset.At
		}
	}
	return floors, nil
}

func (l load) printFloors() {
	admin := kadm.NewClient(l.direct())
	must(l.retry(func(ctx context.Context) error {
		floors, err := l.floors(ctx, admin)
		if err != nil {
			return err
		}
		return json.NewEncoder(os.Stdout).Encode(floors)
	}))
}

// ends waits until no transaction is open.
func (l load) ends(admin *kadm.Client, topic string) (ends [history.Partitions]int64) {
	must(l.retry(func(ctx context.Context) error {
		all, err := admin.ListEndOffsets(ctx, topic)
		stable, stableErr := admin.ListCommittedOffsets(ctx, topic)
		err = errors.Join(err, all.Error(), stableErr, stable.Error())
		for partition, end := range all[topic] {
			if err == nil && stable[topic][partition].Offset != end.Offset {
				err = fmt.Errorf("%s has an open transaction", topic)
			}
			if err == nil {
				ends[partition] = end.Offset
			}
		}
		return err
	}))
	return ends
}

// read shows `visit` the committed records between two sets of offsets, a poll at a time.
func (l load) read(topic string, from, to [history.Partitions]int64, visit func([]*kgo.Record)) {
	starts := map[int32]kgo.Offset{}
	for partition := range to {
		if from[partition] < to[partition] {
			starts[int32(partition)] = kgo.NewOffset().At(from[partition])
		}
	}
	if len(starts) == 0 {
		return
	}
	// A transaction's marker may be the last thing in the log.
	client := l.direct(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: starts}),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), kgo.FetchMaxPartitionBytes(4<<20))
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), l.patience)
	defer cancel()
	for from != to {
		var records []*kgo.Record
		client.PollFetches(ctx).EachRecord(func(record *kgo.Record) {
			from[record.Partition] = min(record.Offset+1, to[record.Partition])
			if record.Offset < to[record.Partition] && !record.Attrs.IsControl() {
				records = append(records, record)
			}
		})
		must(ctx.Err())
		visit(records)
	}
}

// survey waits for the queues to drain, and writes down what the cluster then holds.
func (l load) survey() {
	admin := kadm.NewClient(l.direct())
	journal := l.journal("logs")
	var read, needed, floors history.Floors
	var byCodec [len(codecs)]int
	size := 0
	// Writes that were held up on the way may still land.
	for hasGrown := true; hasGrown; {
		hasGrown = false
		for queue := range history.Queues {
			ends := l.ends(admin, l.topic(queue))
			l.read(l.topic(queue), read[queue], ends, func(records []*kgo.Record) {
				event := history.Event{Kind: history.Logged, Queue: queue}
				for _, record := range records {
					event.Entries = append(event.Entries, history.Entry{Partition: record.Partition, Offset: record.Offset, ID: l.identify(record)})
					byCodec[record.Attrs.CompressionType()]++
					size += len(record.Value)
					needed[queue][record.Partition], hasGrown = record.Offset+1, true
				}
				must(journal.Write(event))
			})
			read[queue] = ends
		}
		if hasGrown {
			floors = l.awaitFloors(admin, needed)
		}
	}
	for i, codec := range codecs {
		l.count("records compressed with: "+codec.name, byCodec[i])
	}
	l.count("record bytes", size)
	l.read(l.outputTopic(), [history.Partitions]int64{}, l.ends(admin, l.outputTopic()), func(outputs []*kgo.Record) {
		writeOutputs(journal, outputs)
	})
	var topics kadm.TopicDetails
	must(l.retry(func(ctx context.Context) (err error) {
		topics, err = admin.ListTopics(ctx)
		return err
	}))
	for queue := range history.Queues {
		if topic := l.topic(queue) + ".dlq"; topics.Has(topic) {
			l.read(topic, [history.Partitions]int64{}, l.ends(admin, topic), func(letters []*kgo.Record) {
				must(journal.Write(history.Event{Kind: history.Lettered, Queue: queue, Entries: l.origins(letters)}))
			})
		}
	}
	l.describeVault(admin, "after")
	l.describeRetired(topics)
	l.note(history.Note{Kind: "drained", Floors: &floors})
}

func (l load) origins(letters []*kgo.Record) (entries []history.Entry) {
	for _, letter := range letters {
		partition, offset := header(letter, "holdfast-origin-partition"), header(letter, "holdfast-origin-offset")
		entries = append(entries, history.Entry{Partition: int32(partition), Offset: offset, ID: l.identify(letter)})
	}
	return entries
}

// awaitFloors gives up once no floor has moved within the patience, and the checker then reports what
// is unfinished. A wiped store can leave a backlog that takes longer than that to work off.
func (l load) awaitFloors(admin *kadm.Client, needed history.Floors) (floors history.Floors) {
	for {
		before := floors
		err := l.retry(func(ctx context.Context) error {
			now, err := l.floors(ctx, admin)
			if err != nil {
				return err
			}
			floors = now
			for queue := range needed {
				for partition, offset := range needed[queue] {
					if floors[queue][partition] < offset {
						return fmt.Errorf("the floors are %v, not %v", floors, needed)
					}
				}
			}
			return nil
		})
		if err == nil {
			return floors
		}
		log.Println(err)
		if floors == before {
			return floors
		}
	}
}
