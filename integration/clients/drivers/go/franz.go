package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

type franz struct{ target }

func (f franz) options(more ...kgo.Opt) []kgo.Opt {
	options := append(more,
		kgo.SeedBrokers(f.seeds()...),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MetadataMinAge(pollWait),
		kgo.WithLogger(kgo.BasicLogger(os.Stderr, kgo.LogLevelWarn, nil)))
	if f.Login != nil {
		login := scram.Auth{User: f.Login.User, Pass: f.Login.Password}
		options = append(options, kgo.DialTLSConfig(f.tlsConfig()), kgo.SASL(login.AsSha256Mechanism()))
	}
	return options
}

func (franz) errorCode(err error) int {
	if found, ok := errors.AsType[*kerr.Error](err); ok {
		return int(found.Code)
	}
	return 0
}

type franzProducer struct {
	client *kgo.Client
	// Offsets enter a transaction only through a session, which is consumer and producer in one.
	session *kgo.GroupTransactSession
}

func (f franz) producer(c call, consumer any) any {
	if source, ok := consumer.(*franzConsumer); ok {
		return franzProducer{source.client, source.session}
	}
	codecs := map[string]kgo.CompressionCodec{
		"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
		"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	}
	acks := map[int16]kgo.Acks{0: kgo.NoAck(), 1: kgo.LeaderAck(), -1: kgo.AllISRAcks()}
	options := f.options(kgo.ProducerBatchCompression(codecs[c.Compression]), kgo.RequiredAcks(acks[c.Acks]))
	if !c.Idempotent {
		options = append(options, kgo.DisableIdempotentWrite())
	}
	if c.TransactionalID != "" {
		options = append(options, kgo.TransactionalID(c.TransactionalID))
	}
	return franzProducer{client: get(kgo.NewClient(options...))}
}

func (p franzProducer) Send(c call) (offsets []int64) {
	var records []*kgo.Record
	for _, r := range c.Records {
		made := &kgo.Record{Topic: c.Topic, Partition: r.Partition, Key: toBytes(r.Key), Value: toBytes(r.Value)}
		for _, header := range r.Headers {
			made.Headers = append(made.Headers, kgo.RecordHeader{Key: header[0], Value: []byte(header[1])})
		}
		records = append(records, made)
	}
	must(p.client.ProduceSync(context.Background(), records...).FirstErr())
	for _, sent := range records {
		offsets = append(offsets, sent.Offset)
	}
	return offsets
}

func (p franzProducer) Begin(call) {
	if p.session != nil {
		must(p.session.Begin())
	} else {
		must(p.client.BeginTransaction())
	}
}

// SendOffsets has nothing to do: the session sends what was polled when the transaction ends.
func (franzProducer) SendOffsets(call) {}

func (p franzProducer) end(how kgo.TransactionEndTry) {
	if p.session == nil {
		must(p.client.EndTransaction(context.Background(), how))
	} else if get(p.session.End(context.Background(), how)) != bool(how) {
		panic("the session aborted the transaction")
	}
}

func (p franzProducer) Commit(call) { p.end(kgo.TryCommit) }
func (p franzProducer) Abort(call)  { p.end(kgo.TryAbort) }

func (p franzProducer) Close(call) {
	if p.session == nil {
		p.client.Close()
	}
}

type franzConsumer struct {
	client  *kgo.Client
	session *kgo.GroupTransactSession
	polled  []*kgo.Record
}

func (f franz) consumer(c call) any {
	options := f.options(kgo.ConsumeTopics(c.Topics...), kgo.FetchMaxWait(pollWait))
	if c.Protocol == "share" {
		return &franzConsumer{client: get(kgo.NewClient(append(options, kgo.ShareGroup(c.Group))...))}
	}
	options = append(options, kgo.ConsumerGroup(c.Group), kgo.HeartbeatInterval(heartbeatInterval),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	switch c.Reset {
	case "latest":
		options = append(options, kgo.ConsumeResetOffset(kgo.NewOffset().AtEnd()))
	case "none":
		options = append(options, kgo.ConsumeResetOffset(kgo.NewOffset().AtCommitted()))
	}
	if c.Protocol == "consumer" {
		options = append(options, kgo.ServerSideBalancer())
	}
	if !c.AutoCommit {
		options = append(options, kgo.DisableAutoCommit())
	}
	if c.InstanceID != "" {
		options = append(options, kgo.InstanceID(c.InstanceID))
	}
	if c.TransactionalID != "" {
		session := get(kgo.NewGroupTransactSession(append(options, kgo.TransactionalID(c.TransactionalID))...))
		return &franzConsumer{client: session.Client(), session: session}
	}
	return &franzConsumer{client: get(kgo.NewClient(options...))}
}

func (f *franzConsumer) Poll(call) (records []record) {
	ctx, cancel := context.WithTimeout(context.Background(), pollWait)
	defer cancel()
	fetches := f.client.PollFetches(ctx)
	f.polled = fetches.Records()
	if err := fetches.Err(); len(f.polled) == 0 && !errors.Is(err, context.DeadlineExceeded) {
		must(err)
	}
	for _, r := range f.polled {
		made := record{r.Topic, r.Partition, r.Offset, toText(r.Key), toText(r.Value), nil, r.DeliveryCount()}
		for _, header := range r.Headers {
			made.Headers = append(made.Headers, [2]string{header.Key, string(header.Value)})
		}
		records = append(records, made)
	}
	return records
}

func (f *franzConsumer) Commit(c call) {
	ctx := kgo.PreCommitFnContext(context.Background(), func(request *kmsg.OffsetCommitRequest) error {
		if c.Metadata != "" {
			request.Topics[0].Partitions[0].Metadata = &c.Metadata
		}
		return nil
	})
	last := kgo.Record{Topic: c.Topic, Partition: c.Partition, Offset: c.Offset - 1, LeaderEpoch: -1}
	must(f.client.CommitRecords(ctx, &last))
}

func (f *franzConsumer) Acknowledge(c call) {
	verdicts := map[string]kgo.AckStatus{"accept": kgo.AckAccept, "release": kgo.AckRelease, "reject": kgo.AckReject}
	for i, r := range f.polled {
		r.Ack(verdicts[c.Verdicts[i]])
	}
	must(f.client.FlushAcks(context.Background()))
}

func (f *franzConsumer) Close(call) { f.client.Close() }

type franzAdmin struct {
	client *kadm.Client
	ctx    context.Context
}

func (f franz) admin() any {
	return franzAdmin{kadm.NewClient(get(kgo.NewClient(f.options()...))), context.Background()}
}

func explain(err error, message string) {
	if err != nil {
		panic(fmt.Errorf("%w %s", err, message))
	}
}

func (a franzAdmin) Brokers(call) map[int32]string {
	addresses := map[int32]string{}
	for _, broker := range get(a.client.ListBrokers(a.ctx)) {
		addresses[broker.NodeID] = fmt.Sprintf("%s:%d", broker.Host, broker.Port)
	}
	return addresses
}

func (a franzAdmin) CreateTopic(c call) {
	outcome, err := a.client.CreateTopic(a.ctx, c.Partitions, 1, nil, c.Topic)
	explain(err, outcome.ErrMessage)
}

func (a franzAdmin) CountPartitions(c call) int {
	return len(get(a.client.ListTopics(a.ctx, c.Topic))[c.Topic].Partitions)
}

func (a franzAdmin) AddPartitions(c call) {
	outcome := get(a.client.UpdatePartitions(a.ctx, int(c.Partitions), c.Topic))[c.Topic]
	explain(outcome.Err, outcome.ErrMessage)
}

func (a franzAdmin) SetConfig(c call) {
	change := []kadm.AlterConfig{{Name: c.Key, Value: &c.Value}}
	outcome := get(a.client.AlterTopicConfigs(a.ctx, change, c.Topic))[0]
	explain(outcome.Err, outcome.ErrMessage)
}

func (a franzAdmin) GetConfig(c call) *string {
	for _, config := range get(a.client.DescribeTopicConfigs(a.ctx, c.Topic))[0].Configs {
		if config.Key == c.Key {
			return config.Value
		}
	}
	return nil
}

func (a franzAdmin) DeleteTopic(c call) {
	outcome, err := a.client.DeleteTopic(a.ctx, c.Topic)
	explain(err, outcome.ErrMessage)
}

func (a franzAdmin) DeleteRecords(c call) {
	var offsets kadm.Offsets
	offsets.AddOffset(c.Topic, 0, c.Offset, -1)
	must(get(a.client.DeleteRecords(a.ctx, offsets))[c.Topic][0].Err)
}

func (a franzAdmin) Groups(call) []string { return get(a.client.ListGroups(a.ctx)).Groups() }

func (a franzAdmin) GroupOffset(c call) int64 {
	return get(a.client.FetchOffsets(a.ctx, c.Group))[c.Topic][0].At
}

func (a franzAdmin) DeleteGroup(c call) { get(a.client.DeleteGroup(a.ctx, c.Group)) }
func (a franzAdmin) Close(call)         { a.client.Close() }
