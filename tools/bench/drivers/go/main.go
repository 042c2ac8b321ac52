// A producer of franz-go or sarama: producer CLIENT TEXT_FILE. producers.py describes its commands.
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kgo"
)

type settings struct {
	address, topic string
	acks, size     int
	isSingle       bool
	codec          string
}

type producer interface {
	// send returns once the client says that it is done with them.
	send(first, count int, record func(int) (key, value []byte))
	close()
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func get[T any](value T, err error) T {
	must(err)
	return value
}

type franz struct{ client *kgo.Client }

func openFranz(s settings) producer {
	acks := map[int]kgo.Acks{0: kgo.NoAck(), 1: kgo.LeaderAck(), -1: kgo.AllISRAcks()}
	codecs := map[string]kgo.CompressionCodec{"none": kgo.NoCompression(), "lz4": kgo.Lz4Compression()}
	options := []kgo.Opt{kgo.SeedBrokers(s.address), kgo.DefaultProduceTopic(s.topic), kgo.RequiredAcks(acks[s.acks]),
		kgo.DisableIdempotentWrite(), kgo.ProducerBatchCompression(codecs[s.codec])}
	if s.isSingle {
		// The least that it allows, which has no room for a second record.
		options = append(options, kgo.ProducerBatchMaxBytes(512), kgo.ProducerLinger(0),
			kgo.MaxProduceRequestsInflightPerBroker(5))
	}
	return franz{get(kgo.NewClient(options...))}
}

func (f franz) send(first, count int, record func(int) (key, value []byte)) {
	for number := first; number < first+count; number++ {
		f.client.Produce(context.Background(), kgo.KeySliceRecord(record(number)), func(_ *kgo.Record, err error) { must(err) })
	}
	must(f.client.Flush(context.Background()))
}

func (f franz) close() { f.client.Close() }

type saramaProducer struct {
	client sarama.AsyncProducer
	topic  string
}

func openSarama(s settings) producer {
	config := sarama.NewConfig()
	config.Producer.RequiredAcks = sarama.RequiredAcks(s.acks)
	config.Producer.Return.Successes = true
	must(config.Producer.Compression.UnmarshalText([]byte(s.codec)))
	if s.isSingle {
		config.Producer.Flush.MaxMessages = 1
	}
	return saramaProducer{get(sarama.NewAsyncProducer([]string{s.address}, config)), s.topic}
}

func (s saramaProducer) send(first, count int, record func(int) (key, value []byte)) {
	go func() {
		for number := first; number < first+count; number++ {
			key, value := record(number)
			s.client.Input() <- &sarama.ProducerMessage{Topic: s.topic, Key: sarama.ByteEncoder(key), Value: sarama.ByteEncoder(value)}
		}
	}()
	for range count {
		select {
		case <-s.client.Successes():
		case err := <-s.client.Errors():
			log.Fatal(err)
		}
	}
}

func (s saramaProducer) close() { must(s.client.Close()) }

func main() {
	open := map[string]func(settings) producer{"franz-go": openFranz, "sarama": openSarama}[os.Args[1]]
	text := get(os.ReadFile(os.Args[2]))
	var s settings
	var current producer
	record := func(number int) (key, value []byte) {
		return fmt.Appendf(nil, "%020d", number), text[number*s.size%(len(text)-s.size):][:s.size]
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); fmt.Println("ok") {
		switch command, arguments, _ := strings.Cut(lines.Text(), " "); command {
		case "open":
			get(fmt.Sscan(arguments, &s.address, &s.topic, &s.acks, &s.size, &s.isSingle, &s.codec))
			current = open(s)
		case "send":
			var first, count int
			get(fmt.Sscan(arguments, &first, &count))
			current.send(first, count, record)
		default:
			current.close()
		}
	}
}
