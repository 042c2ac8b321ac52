// worker sarama|kafka-go: the consumer of that library's own examples. cell.py describes the job.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/IBM/sarama"
	"github.com/segmentio/kafka-go"
)

var (
	brokers = []string{os.Getenv("BOOTSTRAP")}
	group   = os.Getenv("GROUP")
	topic   = os.Getenv("TOPIC") + ".queue"
	isFixed = os.Getenv("FIXED") != ""
)

func runJob(path string) error {
	fmt.Println("job started", filepath.Base(path))
	if strings.HasSuffix(path, "poison") {
		return errors.New("the job failed")
	}
	for _, err := os.Stat(path); err == nil; _, err = os.Stat(path) {
		time.Sleep(100 * time.Millisecond)
	}
	fmt.Println("job finished", filepath.Base(path))
	return nil
}

type handler struct{}

func (handler) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (handler) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (handler) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for {
		select {
		case message, isOpen := <-claim.Messages():
			if !isOpen {
				return nil
			}
			if err := runJob(string(message.Value)); err != nil {
				return err
			}
			session.MarkMessage(message, "")
		case <-session.Context().Done():
			return nil
		}
	}
}

func workWithSarama(ctx context.Context) error {
	consumer, err := sarama.NewConsumerGroup(brokers, group, sarama.NewConfig())
	if err != nil {
		return err
	}
	defer consumer.Close()
	for err == nil && ctx.Err() == nil {
		err = consumer.Consume(ctx, []string{topic}, handler{})
	}
	return err
}

func workWithKafkaGo(ctx context.Context) error {
	reader := kafka.NewReader(kafka.ReaderConfig{Brokers: brokers, GroupID: group, Topic: topic})
	defer reader.Close()
	next := reader.ReadMessage
	if isFixed {
		next = reader.FetchMessage
	}
	for ctx.Err() == nil {
		message, err := next(ctx)
		if err == nil {
			err = runJob(string(message.Value))
		}
		if err == nil && isFixed {
			err = reader.CommitMessages(context.Background(), message)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	work := map[string]func(context.Context) error{"sarama": workWithSarama, "kafka-go": workWithKafkaGo}
	if err := work[os.Args[1]](ctx); err != nil && !errors.Is(err, context.Canceled) {
		log.Fatal(err)
	}
}
