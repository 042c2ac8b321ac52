package main

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	producerBatchBytes = 16384 // Java's default
	// Java's limit is on the compressed batch, and franz-go's on what goes into it.
	compressedBatchBytes = 4 * producerBatchBytes
	verbsMax             = 200 // offsets in one commit's metadata
)

func kafkaClient(r *run, options ...kgo.Opt) *kgo.Client {
	return get(kgo.NewClient(append(options, kgo.SeedBrokers(r.Address))...))
}

func producer(r *run, linger time.Duration) *kgo.Client {
	codecs := map[string]kgo.CompressionCodec{
		"": kgo.NoCompression(), "zstd": kgo.ZstdCompression(), "lz4": kgo.Lz4Compression(),
	}
	var batchBytes int32 = producerBatchBytes
	if r.Codec != "" {
		batchBytes = compressedBatchBytes
	}
	partitioner := kgo.RoundRobinPartitioner()
	if strings.HasSuffix(r.Shape, "keys") {
		partitioner = kgo.StickyKeyPartitioner(nil)
	}
	return kafkaClient(r, kgo.DefaultProduceTopic(r.Topic), kgo.ProducerLinger(linger),
		kgo.ProducerBatchMaxBytes(batchBytes), kgo.ProducerBatchCompression(codecs[r.Codec]),
		kgo.RecordPartitioner(partitioner))
}

func kafkaFill(r *run) {
	client := producer(r, 5*time.Millisecond)
	defer client.Close()
	check := func(_ *kgo.Record, err error) { must(err) }
	r.records(func(record *kgo.Record) { client.Produce(context.Background(), record, check) })
	must(client.Flush(context.Background()))
}

func kafkaSender(r *run) func(serial int) {
	client := producer(r, 0)
	return func(serial int) {
		record := &kgo.Record{Value: stamp(r.value(serial), time.Now())}
		must(client.ProduceSync(context.Background(), record).FirstErr())
	}
}

// fetchWatch tells when a worker has joined its group and asks for records, and counts what it gets.
type fetchWatch struct {
	joined func()
	bytes  *atomic.Int64
}

func isFetch(key int16) bool { return key == kmsg.Fetch.Int16() || key == kmsg.ShareFetch.Int16() }

func (f fetchWatch) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	if isFetch(key) {
		f.joined()
	}
}

func (f fetchWatch) OnBrokerRead(_ kgo.BrokerMetadata, key int16, bytes int, _, _ time.Duration, _ error) {
	if isFetch(key) {
		f.bytes.Add(int64(bytes))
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
		kgo.WithHooks(fetchWatch{sync.OnceFunc(r.joined.Done), &r.fetchedBytes}))...)
}

// workOff polls once. It returns the last record, if there was any, and those whose jobs failed.
func workOff(r *run, group int, client *kgo.Client, most int) (last *kgo.Record, failures []*kgo.Record) {
	fetches := client.PollRecords(r.over, most)
	if err := fetches.Err(); !errors.Is(err, context.Canceled) {
		must(err)
	}
	var ended int64
	fetches.EachRecord(func(record *kgo.Record) {
		fresh, failed := r.work(group, record.Key, record.Value)
		ended, last = ended+fresh, record
		if failed {
			failures = append(failures, record)
		}
	})
	r.count(ended)
	return last, failures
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
	verb := kgo.AckRelease
	if r.Rejects {
		verb = kgo.AckReject
	}
	for r.over.Err() == nil {
		if _, failures := workOff(r, group, client, 0); len(failures) > 0 {
			client.MarkAcks(verb, failures...)
		}
	}
	client.MarkAcks(kgo.AckAccept)
	must(client.FlushAcks(context.Background()))
}

// failing makes a commit on a lane release or reject these deliveries.
func failing(r *run, failures []*kgo.Record) context.Context {
	offsets := make([]string, len(failures))
	for i, record := range failures {
		offsets[i] = strconv.FormatInt(record.Offset, 10)
	}
	note := "holdfast:release=" + strings.Join(offsets, ",")
	if r.Rejects {
		note = "holdfast:reject=" + strings.Join(offsets, ",")
	}
	return kgo.PreCommitFnContext(context.Background(), func(request *kmsg.OffsetCommitRequest) error {
		request.Topics[0].Partitions[0].Metadata = &note
		return nil
	})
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
		last, failures := workOff(r, group, client, most)
		for some := range slices.Chunk(failures, verbsMax) {
			must(client.CommitRecords(failing(r, some), last))
		}
		if len(failures) > 0 {
			must(client.CommitRecords(context.Background(), last))
		} else if last != nil {
			must(client.CommitUncommittedOffsets(context.Background()))
		}
	}
}
