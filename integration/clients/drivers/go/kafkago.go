package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl/plain"
)

type kafkaGo struct{ target }

func (k kafkaGo) dialer() *kafka.Dialer {
	dialer := *kafka.DefaultDialer
	if k.Login != nil {
		dialer.TLS = k.tlsConfig()
		dialer.SASLMechanism = plain.Mechanism{Username: k.Login.User, Password: k.Login.Password}
	}
	return &dialer
}

// transport is new for each object, since the shared one would answer from another's cache.
func (k kafkaGo) transport() *kafka.Transport {
	dialer := k.dialer()
	return &kafka.Transport{TLS: dialer.TLS, SASL: dialer.SASLMechanism, MetadataTTL: time.Second}
}

func (kafkaGo) errorCode(err error) int {
	if failures, ok := errors.AsType[kafka.WriteErrors](err); ok {
		err = failures[0]
	}
	code, _ := errors.AsType[kafka.Error](err)
	return int(code)
}

type kafkaGoProducer struct {
	writer    *kafka.Writer
	transport *kafka.Transport
}

// placement goes with a message to the balancer, and comes back with the offset.
type placement struct {
	partition int
	offset    *int64
}

func (k kafkaGo) producer(c call, _ any) any {
	transport := k.transport()
	writer := &kafka.Writer{
		Addr:         kafka.TCP(k.seeds()...),
		Transport:    transport,
		RequiredAcks: kafka.RequiredAcks(c.Acks),
		BatchTimeout: 10 * time.Millisecond,
		MaxAttempts:  60,
		Balancer: kafka.BalancerFunc(func(m kafka.Message, _ ...int) int {
			return m.WriterData.(placement).partition
		}),
		Completion: func(messages []kafka.Message, _ error) {
			for _, m := range messages {
				*m.WriterData.(placement).offset = m.Offset
			}
		},
	}
	must(writer.Compression.UnmarshalText([]byte(c.Compression)))
	return kafkaGoProducer{writer, transport}
}

func (p kafkaGoProducer) Send(c call) []int64 {
	offsets := make([]int64, len(c.Records))
	var messages []kafka.Message
	for i, r := range c.Records {
		made := kafka.Message{Topic: c.Topic, Key: toBytes(r.Key), Value: toBytes(r.Value)}
		made.WriterData = placement{int(r.Partition), &offsets[i]}
		for _, header := range r.Headers {
			made.Headers = append(made.Headers, kafka.Header{Key: header[0], Value: []byte(header[1])})
		}
		messages = append(messages, made)
	}
	must(p.writer.WriteMessages(context.Background(), messages...))
	return offsets
}

func (p kafkaGoProducer) Close(call) {
	must(p.writer.Close())
	p.transport.CloseIdleConnections()
}

type kafkaGoConsumer struct {
	reader     *kafka.Reader
	autoCommit bool
	polled     []kafka.Message
}

func (k kafkaGo) consumer(c call) any {
	config := kafka.ReaderConfig{
		Brokers:           k.seeds(),
		Dialer:            k.dialer(),
		GroupID:           c.Group,
		GroupTopics:       c.Topics,
		MaxWait:           time.Second,
		HeartbeatInterval: heartbeatInterval,
		JoinGroupBackoff:  time.Second,
		ErrorLogger:       log.Default(),
	}
	if c.Reset == "latest" {
		config.StartOffset = kafka.LastOffset
	}
	if c.AutoCommit {
		config.CommitInterval = time.Second
	}
	return &kafkaGoConsumer{reader: kafka.NewReader(config), autoCommit: c.AutoCommit}
}

func (k *kafkaGoConsumer) finishPolled() {
	if k.autoCommit && len(k.polled) > 0 {
		must(k.reader.CommitMessages(context.Background(), k.polled...))
	}
	k.polled = nil
}

func (k *kafkaGoConsumer) Poll(call) (records []record) {
	k.finishPolled()
	for wait := pollWait; ; wait = time.Millisecond {
		ctx, cancel := context.WithTimeout(context.Background(), wait)
		m, err := k.reader.FetchMessage(ctx)
		cancel()
		if errors.Is(err, context.DeadlineExceeded) {
			return records
		}
		must(err)
		made := record{m.Topic, int32(m.Partition), m.Offset, toText(m.Key), toText(m.Value), nil, 0}
		for _, header := range m.Headers {
			made.Headers = append(made.Headers, [2]string{header.Key, string(header.Value)})
		}
		k.polled, records = append(k.polled, m), append(records, made)
	}
}

func (k *kafkaGoConsumer) Commit(c call) {
	last := kafka.Message{Topic: c.Topic, Partition: int(c.Partition), Offset: c.Offset - 1}
	must(k.reader.CommitMessages(context.Background(), last))
}

func (k *kafkaGoConsumer) Close(call) {
	k.finishPolled()
	must(k.reader.Close())
}

type kafkaGoAdmin struct {
	client    *kafka.Client
	transport *kafka.Transport
	ctx       context.Context
}

func (k kafkaGo) admin() any {
	transport := k.transport()
	client := &kafka.Client{Addr: kafka.TCP(k.seeds()...), Transport: transport, Timeout: time.Minute}
	return kafkaGoAdmin{client, transport, context.Background()}
}

func (a kafkaGoAdmin) Brokers(call) map[int]string {
	addresses := map[int]string{}
	for _, broker := range get(a.client.Metadata(a.ctx, &kafka.MetadataRequest{})).Brokers {
		addresses[broker.ID] = fmt.Sprintf("%s:%d", broker.Host, broker.Port)
	}
	return addresses
}

func (a kafkaGoAdmin) CreateTopic(c call) {
	topics := []kafka.TopicConfig{{Topic: c.Topic, NumPartitions: int(c.Partitions), ReplicationFactor: 1}}
	must(get(a.client.CreateTopics(a.ctx, &kafka.CreateTopicsRequest{Topics: topics})).Errors[c.Topic])
}

func (a kafkaGoAdmin) CountPartitions(c call) int {
	request := kafka.MetadataRequest{Topics: []string{c.Topic}}
	return len(get(a.client.Metadata(a.ctx, &request)).Topics[0].Partitions)
}

func (a kafkaGoAdmin) AddPartitions(c call) {
	topics := []kafka.TopicPartitionsConfig{{Name: c.Topic, Count: c.Partitions}}
	must(get(a.client.CreatePartitions(a.ctx, &kafka.CreatePartitionsRequest{Topics: topics})).Errors[c.Topic])
}

func (a kafkaGoAdmin) SetConfig(c call) {
	request := kafka.IncrementalAlterConfigsRequest{Resources: []kafka.IncrementalAlterConfigsRequestResource{{
		ResourceType: kafka.ResourceTypeTopic,
		ResourceName: c.Topic,
		Configs:      []kafka.IncrementalAlterConfigsRequestConfig{{Name: c.Key, Value: c.Value}},
	}}}
	must(get(a.client.IncrementalAlterConfigs(a.ctx, &request)).Resources[0].Error)
}

func (a kafkaGoAdmin) GetConfig(c call) string {
	request := kafka.DescribeConfigsRequest{Resources: []kafka.DescribeConfigRequestResource{
		{ResourceType: kafka.ResourceTypeTopic, ResourceName: c.Topic, ConfigNames: []string{c.Key}},
	}}
	return get(a.client.DescribeConfigs(a.ctx, &request)).Resources[0].ConfigEntries[0].ConfigValue
}

func (a kafkaGoAdmin) DeleteTopic(c call) {
	must(get(a.client.DeleteTopics(a.ctx, &kafka.DeleteTopicsRequest{Topics: []string{c.Topic}})).Errors[c.Topic])
}

func (a kafkaGoAdmin) Groups(call) (names []string) {
	for _, group := range get(a.client.ListGroups(a.ctx, &kafka.ListGroupsRequest{})).Groups {
		names = append(names, group.GroupID)
	}
	return names
}

func (a kafkaGoAdmin) GroupOffset(c call) int64 {
	request := kafka.OffsetFetchRequest{GroupID: c.Group, Topics: map[string][]int{c.Topic: {0}}}
	return get(a.client.OffsetFetch(a.ctx, &request)).Topics[c.Topic][0].CommittedOffset
}

func (a kafkaGoAdmin) DeleteGroup(c call) {
	must(get(a.client.DeleteGroups(a.ctx, &kafka.DeleteGroupsRequest{GroupIDs: []string{c.Group}})).Errors[c.Group])
}

func (a kafkaGoAdmin) Close(call) { a.transport.CloseIdleConnections() }
