package main

import (
	"context"
	"crypto/rand"
	"log"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

// transactionWorker copies each record to the output topic, in the transaction that commits its
// offset. It serves lanes and plain groups alike, and any abort ends the run.
func transactionWorker(r *run, group int) {
	ctx := context.Background()
	joined := sync.OnceFunc(r.joined.Done)
	session := get(kgo.NewGroupTransactSession(kgo.SeedBrokers(r.Address), kgo.DisableClientMetrics(),
		kgo.ConsumerGroup(r.Groups[group]), kgo.ConsumeTopics(r.Subscribe), kgo.Balancers(kgo.RangeBalancer()),
		kgo.OnPartitionsAssigned(func(context.Context, *kgo.Client, map[string][]int32) { joined() }),
		kgo.TransactionalID(r.Groups[group]+"-"+rand.Text()), kgo.DefaultProduceTopic(r.Output),
		kgo.ProducerBatchCompression(kgo.NoCompression())))
	for r.over.Err() == nil {
		records := session.PollRecords(r.over, r.Batch).Records()
		if len(records) == 0 {
			continue
		}
		must(session.Begin())
		var ended int64
		for _, record := range records {
			fresh, _ := r.work(group, nil, record.Value)
			ended += fresh
			session.Produce(ctx, &kgo.Record{Value: record.Value}, func(_ *kgo.Record, err error) { must(err) })
		}
		if !get(session.End(ctx, kgo.TryCommit)) {
			log.Fatal("a transaction has aborted")
		}
		r.count(ended)
	}
}
