package main

import (
	"context"
	"errors"
	"log"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"
)

type saramaLibrary struct{ target }

func (s saramaLibrary) config() *sarama.Config {
	config := sarama.NewConfig()
	if s.Login != nil {
		config.Net.TLS.Enable, config.Net.TLS.Config = true, s.tlsConfig()
		config.Net.SASL.Enable = true
		config.Net.SASL.User, config.Net.SASL.Password = s.Login.User, s.Login.Password
	}
	return config
}

func (saramaLibrary) errorCode(err error) int {
	if failures, ok := errors.AsType[sarama.ProducerErrors](err); ok {
		err = failures[0]
	}
	code, _ := errors.AsType[sarama.KError](err)
	return int(code)
}

type saramaProducer struct{ producer sarama.SyncProducer }

func (s saramaLibrary) producer(c call, _ any) any {
	config := s.config()
	must(config.Producer.Compression.UnmarshalText([]byte(c.Compression)))
	config.Producer.RequiredAcks = sarama.RequiredAcks(c.Acks)
	config.Producer.Idempotent = c.Idempotent
	config.Producer.Transaction.ID = c.TransactionalID
	config.Producer.Partitioner = sarama.NewManualPartitioner
	config.Producer.Return.Successes = true
	// Three retries, the default, can be over before a busy cluster has agreed on a new leader.
	config.Producer.Retry.Max = 100
	config.Net.MaxOpenRequests = 1
	return saramaProducer{get(sarama.NewSyncProducer(s.seeds(), config))}
}

func encoder(text *string) sarama.Encoder {
	if text == nil {
		return nil
	}
	return sarama.StringEncoder(*text)
}

func (p saramaProducer) Send(c call) (offsets []int64) {
	var messages []*sarama.ProducerMessage
	for _, r := range c.Records {
		made := &sarama.ProducerMessage{Topic: c.Topic, Partition: r.Partition, Key: encoder(r.Key), Value: encoder(r.Value)}
		for _, header := range r.Headers {
			made.Headers = append(made.Headers, sarama.RecordHeader{Key: []byte(header[0]), Value: []byte(header[1])})
		}
		messages = append(messages, made)
	}
	must(p.producer.SendMessages(messages))
	for _, sent := range messages {
		offsets = append(offsets, sent.Offset)
	}
	return offsets
}

func (p saramaProducer) SendOffsets(c call) {
	position := []*sarama.PartitionOffsetMetadata{{Partition: c.Partition, Offset: c.Offset, LeaderEpoch: -1}}
	must(p.producer.AddOffsetsToTxn(map[string][]*sarama.PartitionOffsetMetadata{c.Topic: position}, c.Group))
}

func (p saramaProducer) Begin(call)  { must(p.producer.BeginTxn()) }
func (p saramaProducer) Commit(call) { must(p.producer.CommitTxn()) }
func (p saramaProducer) Abort(call)  { must(p.producer.AbortTxn()) }
func (p saramaProducer) Close(call)  { must(p.producer.Close()) }

type saramaConsumer struct {
	group      sarama.ConsumerGroup
	autoCommit bool
	messages   chan *sarama.ConsumerMessage
	failures   chan error
	polled     []*sarama.ConsumerMessage
	lock       sync.Mutex
	session    sarama.ConsumerGroupSession
}

func (s saramaLibrary) consumer(c call) any {
	config := s.config()
	if c.Reset == "earliest" {
		config.Consumer.Offsets.Initial = sarama.OffsetOldest
	}
	config.Consumer.Offsets.AutoCommit.Enable = c.AutoCommit
	config.Consumer.IsolationLevel = sarama.ReadCommitted
	config.Consumer.Group.Heartbeat.Interval = heartbeatInterval
	config.Consumer.Group.InstanceId = c.InstanceID
	config.Consumer.MaxWaitTime = pollWait
	config.Consumer.Return.Errors = true
	consumer := &saramaConsumer{
		group:      get(sarama.NewConsumerGroup(s.seeds(), c.Group, config)),
		autoCommit: c.AutoCommit,
		messages:   make(chan *sarama.ConsumerMessage),
		failures:   make(chan error),
	}
	go func() {
		for {
			err := consumer.group.Consume(context.Background(), c.Topics, consumer)
			if errors.Is(err, sarama.ErrClosedConsumerGroup) {
				return
			}
			if err != nil {
				select {
				case consumer.failures <- err:
				case <-time.After(time.Second):
				}
			}
		}
	}()
	return consumer
}

func (s *saramaConsumer) Setup(session sarama.ConsumerGroupSession) error {
	s.lock.Lock()
	defer s.lock.Unlock()
	s.session = session
	return nil
}

func (*saramaConsumer) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (s *saramaConsumer) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		select {
		case s.messages <- message:
		case <-session.Context().Done():
			return nil
		}
	}
	return nil
}

func (s *saramaConsumer) currentSession() sarama.ConsumerGroupSession {
	s.lock.Lock()
	defer s.lock.Unlock()
	return s.session
}

func (s *saramaConsumer) finishPolled() {
	if s.autoCommit {
		for _, message := range s.polled {
			s.currentSession().MarkMessage(message, "")
		}
	}
	s.polled = nil
}

func (s *saramaConsumer) Poll(call) (records []record) {
	s.finishPolled()
	for wait := pollWait; ; wait = time.Millisecond {
		select {
		case m := <-s.messages:
			made := record{m.Topic, m.Partition, m.Offset, toText(m.Key), toText(m.Value), nil, 0}
			for _, header := range m.Headers {
				made.Headers = append(made.Headers, [2]string{string(header.Key), string(header.Value)})
			}
			s.polled, records = append(s.polled, m), append(records, made)
		case err := <-s.failures:
			panic(err)
		case err := <-s.group.Errors():
			log.Print(err)
		case <-time.After(wait):
			return records
		}
	}
}

// Commit learns of a failure only from the group's channel of errors.
func (s *saramaConsumer) Commit(c call) {
	for len(s.group.Errors()) > 0 {
		<-s.group.Errors()
	}
	session := s.currentSession()
	// MarkOffset drops an offset that does not advance, and ResetOffset one that does.
	session.MarkOffset(c.Topic, c.Partition, c.Offset, c.Metadata)
	session.ResetOffset(c.Topic, c.Partition, c.Offset, c.Metadata)
	session.Commit()
	select {
	case err := <-s.group.Errors():
		panic(err)
	case <-time.After(10 * time.Millisecond):
	}
}

func (s *saramaConsumer) Close(call) {
	s.finishPolled()
	// Close returns the last of the errors that were reported on the way, which are no failure of its own.
	_ = s.group.Close()
}

type saramaAdmin struct{ admin sarama.ClusterAdmin }

func (s saramaLibrary) admin() any {
	return saramaAdmin{get(sarama.NewClusterAdmin(s.seeds(), s.config()))}
}

func (a saramaAdmin) Brokers(call) map[int32]string {
	brokers, _, err := a.admin.DescribeCluster()
	must(err)
	addresses := map[int32]string{}
	for _, broker := range brokers {
		addresses[broker.ID()] = broker.Addr()
	}
	return addresses
}

func (a saramaAdmin) CreateTopic(c call) {
	must(a.admin.CreateTopic(c.Topic, &sarama.TopicDetail{NumPartitions: c.Partitions, ReplicationFactor: 1}, false))
}

func (a saramaAdmin) CountPartitions(c call) int {
	return len(get(a.admin.DescribeTopics([]string{c.Topic}))[0].Partitions)
}

func (a saramaAdmin) AddPartitions(c call) {
	must(a.admin.CreatePartitions(c.Topic, c.Partitions, nil, false))
}

func (a saramaAdmin) SetConfig(c call) {
	change := map[string]sarama.IncrementalAlterConfigsEntry{c.Key: {Value: &c.Value}}
	must(a.admin.IncrementalAlterConfig(sarama.TopicResource, c.Topic, change, false))
}

func (a saramaAdmin) GetConfig(c call) string {
	resource := sarama.ConfigResource{Type: sarama.TopicResource, Name: c.Topic, ConfigNames: []string{c.Key}}
	return get(a.admin.DescribeConfig(resource))[0].Value
}

func (a saramaAdmin) DeleteTopic(c call) { must(a.admin.DeleteTopic(c.Topic)) }

func (a saramaAdmin) DeleteRecords(c call) {
	must(a.admin.DeleteRecords(c.Topic, map[int32]int64{0: c.Offset}))
}

func (a saramaAdmin) Groups(call) []string {
	return slices.Collect(maps.Keys(get(a.admin.ListConsumerGroups())))
}

func (a saramaAdmin) GroupOffset(c call) int64 {
	offsets := get(a.admin.ListConsumerGroupOffsets(c.Group, map[string][]int32{c.Topic: {0}}))
	return offsets.GetBlock(c.Topic, 0).Offset
}

func (a saramaAdmin) DeleteGroup(c call) { must(a.admin.DeleteConsumerGroup(c.Group)) }
func (a saramaAdmin) Close(call)         { must(a.admin.Close()) }
