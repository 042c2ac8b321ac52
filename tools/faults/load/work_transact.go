package main

import (
	"context"
	"encoding/binary"
	"errors"
	"log"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"holdfast/tools/faults/history"
)

const (
	workerTransactionLength = 4 * time.Second
	abortsOneIn             = 30
	poisonOneIn             = 20000 // of the records: every transaction with it is aborted
)

func (l load) outputTopic() string { return l.prefix + "-outputs" }

// An output names its input, and the batch that made it by the time of its Worked event.
type output struct {
	history.Entry
	At int64
}

// workTransactions starts afresh after any error, under the same transactional id. The old protocols
// are the classic one for groups, and the one before KIP-890 for transactions.
func (w *worker) workTransactions(usesNewProtocols bool) {
	options := append(w.laneOptions(usesNewProtocols), acks(kgo.AllISRAcks())...)
	options = append(options, kgo.TransactionalID(w.prefix+"-"+w.process()), kgo.TransactionTimeout(workerTransactionLength))
	options = append(options, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	if !usesNewProtocols {
		versions := kversion.Stable()
		versions.SetMaxKeyVersion(kmsg.Produce.Int16(), 11)
		versions.SetMaxKeyVersion(kmsg.TxnOffsetCommit.Int16(), 4)
		versions.SetMaxKeyVersion(kmsg.EndTxn.Int16(), 4)
		options = append(options, kgo.MaxVersions(versions))
	}
	for w.pause(tick) {
		session := get(kgo.NewGroupTransactSession(w.options(options...)...))
		ctx, cancel := context.WithTimeout(context.Background(), ackTime)
		_, _, err := session.Client().ProducerID(ctx) // ends what the last life left open
		cancel()
		for err == nil {
			if records, event := w.poll(session.Client()); len(records) > 0 {
				err = w.transform(session, records, event, usesNewProtocols)
			}
		}
		log.Println(history.Queues[w.queue], "transaction:", err)
		session.Close()
	}
}

// transform writes an output for each record, in one transaction with their ack. The records of one
// that it means to abort go into the history as released.
func (w *worker) transform(session *kgo.GroupTransactSession, records []*kgo.Record, event history.Event, usesNewProtocols bool) error {
	ctx, cancel := context.WithTimeout(context.Background(), ackTime)
	defer cancel()
	event.Entries = w.deliveries(records)
	aborts := rand.IntN(abortsOneIn) == 0 || slices.ContainsFunc(event.Entries, func(entry history.Entry) bool {
		return draw(entry.ID, "poison", poisonOneIn) == 0
	})
	outputs := make([]*kgo.Record, len(records))
	for i := range event.Entries {
		if aborts {
			event.Entries[i].Verdict = history.Release
		}
		value := get(binary.Append(nil, binary.BigEndian, output{event.Entries[i], event.At}))
		outputs[i] = &kgo.Record{Topic: w.outputTopic(), Partition: int32(w.batches % history.Partitions), Value: value}
	}
	batch := w.finish(event)
	if err := session.Begin(); err != nil {
		return err
	}
	if err := session.ProduceSync(ctx, outputs...).FirstErr(); err != nil {
		_, abortErr := session.End(ctx, kgo.TryAbort)
		return errors.Join(err, abortErr)
	}
	if w.commitsOutside {
		if err := session.Client().CommitUncommittedOffsets(ctx); err != nil {
			log.Println(history.Queues[w.queue], "commit:", err)
		}
	}
	isCommitted, err := session.End(kgo.PreTxnCommitFnContext(ctx, func(request *kmsg.TxnOffsetCommitRequest) error {
		if w.commitsOutside {
			request.Topics = nil
		}
		if !aborts {
			return nil
		}
		if len(request.Topics) > 0 && sendOffsets(ctx, session.Client(), request, usesNewProtocols) == nil {
			w.count("transactions aborted on purpose after their offsets", 1)
		}
		return kerr.TransactionAbortable
	}), kgo.TryCommit)
	if isCommitted {
		w.confirm(batch, allPartitions)
	}
	return err
}

// sendOffsets does what franz-go does only on its way to a commit.
func sendOffsets(ctx context.Context, client *kgo.Client, offsets *kmsg.TxnOffsetCommitRequest, usesNewProtocols bool) error {
	if !usesNewProtocols {
		add := kmsg.NewPtrAddOffsetsToTxnRequest()
		add.TransactionalID, add.Group = offsets.TransactionalID, offsets.Group
		add.ProducerID, add.ProducerEpoch = offsets.ProducerID, offsets.ProducerEpoch
		response, err := add.RequestWith(ctx, client)
		if err != nil {
			return err
		}
		if err := kerr.ErrorForCode(response.ErrorCode); err != nil {
			return err
		}
	}
	response, err := offsets.RequestWith(ctx, client)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
}

// writeOutputs puts records of the output topic in the journal, with an event for each batch.
func writeOutputs(journal history.Journal, records []*kgo.Record) {
	event := history.Event{Kind: history.Output, Queue: history.TransactionalQueue}
	for _, record := range records {
		var one output
		get(binary.Decode(record.Value, binary.BigEndian, &one))
		if one.At != event.At && len(event.Entries) > 0 {
			must(journal.Write(event))
			event.Entries = nil
		}
		event.At, event.Entries = one.At, append(event.Entries, one.Entry)
	}
	must(journal.Write(event))
}
