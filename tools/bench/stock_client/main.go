// A franz-go producer or consumer of partition 0, which prints what it moved as the generator does.
package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"flag"
	"log"
	"net"
	"os"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var (
	address  = flag.String("address", "", "the bootstrap server")
	pinned   = flag.Bool("pinned", false, "dial only that address, so that a TCP relay is not bypassed")
	topic    = flag.String("topic", "", "")
	work     = flag.String("work", "stream", "stream, single (one record at a time) or consume")
	acks     = flag.String("acks", "all", "0, 1 or all")
	size     = flag.Int("size", 1000, "bytes of a record")
	duration = flag.Duration("duration", time.Second, "of producing; a consumer reads to the end")
)

type sample struct {
	Requests int     `json:"requests"` // records
	Bytes    int     `json:"bytes"`
	Seconds  float64 `json:"seconds"`
	P50      float64 `json:"p50_us"`
	P99      float64 `json:"p99_us"`
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func newClient(options ...kgo.Opt) *kgo.Client {
	if *pinned {
		options = append(options, kgo.Dialer(func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, *address)
		}))
	}
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(*address), kgo.DisableClientMetrics())...)
	must(err)
	return client
}

func logEnd(ctx context.Context, client *kgo.Client) int {
	partition := kmsg.NewListOffsetsRequestTopicPartition()
	partition.Timestamp = -1
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = []kmsg.ListOffsetsRequestTopic{
		{Topic: *topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{partition}},
	}
	response, err := request.RequestWith(ctx, client)
	must(err)
	return int(response.Topics[0].Partitions[0].Offset)
}

// A stream's time ends when consumers can see its last record, since acks=0 confirms nothing.
func produce(ctx context.Context) (result sample) {
	required := map[string]kgo.Acks{"0": kgo.NoAck(), "1": kgo.LeaderAck(), "all": kgo.AllISRAcks()}
	client := newClient(kgo.DefaultProduceTopic(*topic), kgo.RequiredAcks(required[*acks]),
		kgo.DisableIdempotentWrite(), kgo.MaxProduceRequestsInflightPerBroker(5), kgo.ProducerLinger(0),
		kgo.ProducerBatchMaxBytes(16384), kgo.MaxBufferedRecords(1000), // Java's batches
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	defer client.Close()
	value := make([]byte, *size)
	rand.Read(value)
	first := logEnd(ctx, client) + 1
	must(client.ProduceSync(ctx, &kgo.Record{Value: value}).FirstErr())

	var waits []time.Duration
	began := time.Now()
	for ; result.Requests == 0 || time.Since(began) < *duration; result.Requests++ {
		if sent := time.Now(); *work == "single" {
			must(client.ProduceSync(ctx, &kgo.Record{Value: value}).FirstErr())
			waits = append(waits, time.Since(sent))
		} else {
			client.Produce(ctx, &kgo.Record{Value: value}, func(_ *kgo.Record, err error) { must(err) })
		}
	}
	must(client.Flush(ctx))
	for logEnd(ctx, client) < first+result.Requests {
		time.Sleep(time.Millisecond)
	}
	result.Seconds = time.Since(began).Seconds()
	if slices.Sort(waits); len(waits) > 0 {
		result.P50 = waits[len(waits)/2].Seconds() * 1e6
		result.P99 = waits[len(waits)*99/100].Seconds() * 1e6
	}
	return result
}

func consume(ctx context.Context) (result sample) {
	client := newClient(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{
		*topic: {0: kgo.NewOffset().AtStart()},
	}))
	defer client.Close()
	began := time.Now()
	for end := logEnd(ctx, client); result.Requests < end; {
		fetches := client.PollFetches(ctx)
		must(fetches.Err())
		result.Requests += fetches.NumRecords()
	}
	result.Seconds = time.Since(began).Seconds()
	return result
}

func main() {
	flag.Parse()
	ctx, cancel := context.WithTimeout(context.Background(), *duration+2*time.Minute)
	defer cancel()
	run := produce
	if *work == "consume" {
		run = consume
	}
	result := run(ctx)
	result.Bytes = result.Requests * *size
	must(json.NewEncoder(os.Stdout).Encode(result))
}
