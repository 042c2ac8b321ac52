package main

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const producerBatchBytes = 16384 // Java's default

func kafkaClient(r *run, options ...kgo.Opt) *kgo.Client {
	return get(kgo.NewClient(append(options, kgo.SeedBrokers(r.Address))...))
}

func producer(r *run, linger time.Duration) *kgo.Client {
	return kafkaClient(r, kgo.DefaultProduceTopic(r.Topic), kgo.ProducerLinger(linger),
		kgo.ProducerBatchMaxBytes(producerBatchBytes), kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.RecordPartitioner(kgo.RoundRobinPartitioner()))
}

func kafkaFill(r *run) {
	client := producer(r, 5*time.Millisecond)
	defer client.Close()
	check := func(_ *kgo.Record, err error) { must(err) }
	tomorrow := strconv.AppendInt(nil, time.Now().Add(24*time.Hour).UnixMilli(), 10)
	parked := []kgo.RecordHeader{{Key: "holdfast-deliver-at", Value: tomorrow}}
	for serial := range r.Records {
		if r.Parked {
			client.Produce(context.Background(), &kgo.Record{Value: r.value(r.Records), Headers: parked}, check)
		}
		client.Produce(context.Background(), &kgo.Record{Value: r.value(serial)}, check)
	}
	must(client.Flush(context.Background()))
}

func kafkaSender(r *run) func(serial int) {
	client := producer(r, 0)
	return func(serial int) {
		must(client.ProduceSync(context.Background(), &kgo.Record{Value: r.value(serial)}).FirstErr())
	}
}

func startShareGroupsAtEarliest(r *run) {
	client := kafkaClient(r)
	defer client.Close()
	request := kmsg.NewPtrIncrementalAlterConfigsRequest()
	for _, group := range r.Groups {
		request.Resources = append(request.Resources, kmsg.IncrementalAlterConfigsRequestResource{
			ResourceType: kmsg.ConfigResourceTypeGroupConfig,
			ResourceName: group,
			Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{
				{Name: "share.auto.offset.reset", Value: kmsg.StringPtr("earliest")},
			},
		})
	}
	for _, resource := range get(request.RequestWith(context.Background(), client)).Resources {
		must(kerr.ErrorForCode(resource.ErrorCode))
	}
}

// firstFetch tells when a worker has joined its group and asks for records.
type firstFetch struct{ tell func() }

func (f firstFetch) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	if key == kmsg.Fetch.Int16() || key == kmsg.ShareFetch.Int16() {
		f.tell()
	}
}

func consumer(r *run, options ...kgo.Opt) *kgo.Client {
	// A share consumer's last acks wait for its last fetch to end, which a drain should not time.
	// With many queues, those that have finished would then be most of the load.
	wait := 500 * time.Millisecond
	if r.Action == "drain" && len(r.Groups) == 1 {
		wait = 10 * time.Millisecond
	}
	return kafkaClient(r, append(options, kgo.ConsumeTopics(r.Subscribe), kgo.FetchMaxWait(wait),
		kgo.MetadataMinAge(250*time.Millisecond), kgo.DisableClientMetrics(),
		kgo.WithHooks(firstFetch{sync.OnceFunc(r.joined.Done)}))...)
}

// workOff polls once, and returns whether that gave any record.
func workOff(r *run, group int, client *kgo.Client, most int) bool {
	fetches := client.PollRecords(r.over, most)
	if err := fetches.Err(); !errors.Is(err, context.Canceled) {
		must(err)
	}
	var fresh int64
	fetches.EachRecord(func(record *kgo.Record) { fresh += r.work(group, record.Value) })
	r.count(fresh)
	return !fetches.Empty()
}

// shareWorker's acks ride on its next fetch.
func shareWorker(r *run, group int) {
	options := []kgo.Opt{
		kgo.ShareGroup(r.Groups[group]), kgo.ShareMaxRecords(int32(r.Batch)),
		// Kafka's work for a share fetch grows with the bytes that it may read, acquired or not.
		kgo.FetchMaxBytes(int32(max(r.Batch*(r.Size+100), producerBatchBytes))),
		kgo.ShareAckCallback(func(_ *kgo.Client, results kgo.ShareAckResults) { must(results.Error()) }),
	}
	if r.Batch == 1 {
		options = append(options, kgo.ShareMaxRecordsStrict())
	}
	client := consumer(r, options...)
	for r.over.Err() == nil {
		workOff(r, group, client, 0)
	}
	client.MarkAcks(kgo.AckAccept)
	must(client.FlushAcks(context.Background()))
}

// groupWorker serves lanes and plain groups alike. It commits after each poll, and waits for that.
func groupWorker(r *run, group int) {
	client := consumer(r, kgo.ConsumerGroup(r.Groups[group]), kgo.DisableAutoCommit(),
		kgo.FetchMaxPartitionBytes(4<<20))
	most := 0
	if r.Batch == 1 {
		most = 1
	}
	for r.over.Err() == nil {
		if workOff(r, group, client, most) {
			must(client.CommitUncommittedOffsets(context.Background()))
		}
	}
}
