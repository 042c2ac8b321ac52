// The consume-transform-produce loop with franz-go. test_stock_loops.py describes the job.
package main

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func fails(record *kgo.Record) bool {
	deliveries := record.Headers[len(record.Headers)-1].Value
	return bytes.HasPrefix(record.Value, []byte("abort")) && string(deliveries) == "1"
}

func work(name string) error {
	ctx := context.Background()
	session, err := kgo.NewGroupTransactSession(kgo.SeedBrokers(os.Getenv("BOOTSTRAP")),
		kgo.ConsumerGroup(os.Getenv("GROUP")), kgo.ConsumeTopics(os.Getenv("TOPIC")+".queue"),
		kgo.TransactionalID(name), kgo.TransactionTimeout(10*time.Second),
		kgo.DefaultProduceTopic(os.Getenv("OUTPUT")))
	for err == nil {
		records := session.PollFetches(ctx).Records()
		if err = session.Begin(); err != nil {
			break
		}
		verdict := kgo.TryCommit
		for _, record := range records {
			time.Sleep(10 * time.Millisecond)
			output := &kgo.Record{Key: []byte(name), Value: record.Value}
			if session.ProduceSync(ctx, output).FirstErr() != nil || fails(record) {
				verdict = kgo.TryAbort
			}
		}
		_, err = session.End(ctx, verdict)
	}
	return err
}

func main() {
	failures := make(chan error)
	for i := range 3 {
		go func() { failures <- work(fmt.Sprint(os.Getenv("GROUP"), "-", i)) }()
	}
	log.Fatal(<-failures)
}
