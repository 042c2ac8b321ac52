package main

// An acks=0 producer is told nothing, so a witness on each of its connections finds out what
// reached holdfast. It slips an ApiVersions request in between the client's own, and takes the
// response out again. holdfast reads a connection in order, so that response proves that it had
// read all that came before. The witness stands between the client and its TLS.

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"holdfast/tools/faults/history"
)

const (
	// holdfast merges nothing across a probe, so they are sparse, and one is in flight at a time.
	probeTick = 300 * time.Millisecond
	// A probe's correlation id is this, plus the number of Carried events before it.
	firstProbeID = math.MaxInt32 / 2
	codecMask    = 7
)

var (
	connectionCount atomic.Int32
	decompressor    = kgo.DefaultDecompressor()
)

type witness struct {
	load
	client, holdfast net.Conn

	lock            sync.Mutex // for the counts, and for writes to holdfast
	carried, probed int
	isProbing       atomic.Bool
	events          atomic.Pointer[history.Journal] // from the first Produce
}

func (l load) dialWitnessed(ctx context.Context, network, address string) (net.Conn, error) {
	holdfast, err := l.dial(ctx, network, address)
	if err != nil {
		return nil, err
	}
	near, far := net.Pipe()
	go (&witness{load: l, client: far, holdfast: holdfast}).run()
	return near, nil
}

func (w *witness) run() {
	var all sync.WaitGroup
	for _, step := range []func() error{w.carryRequest, w.carryResponse, w.probe} {
		all.Go(func() {
			for step() == nil {
			}
			w.client.Close()
			w.holdfast.Close()
		})
	}
	all.Wait()
	if w.carried > 0 {
		must(w.events.Load().Close())
	}
}

func readFrame(from io.Reader) ([]byte, error) {
	frame := make([]byte, 4)
	if _, err := io.ReadFull(from, frame); err != nil {
		return nil, err
	}
	frame = append(frame, make([]byte, binary.BigEndian.Uint32(frame))...)
	_, err := io.ReadFull(from, frame[4:])
	return frame, err
}

func (w *witness) carryRequest() error {
	frame, err := readFrame(w.client)
	if err != nil {
		return err
	}
	w.lock.Lock()
	defer w.lock.Unlock()
	if entries := producedEntries(frame); len(entries) > 0 {
		if w.carried == 0 {
			host, _, _ := net.SplitHostPort(w.holdfast.RemoteAddr().String())
			w.events.Store(new(w.journal(fmt.Sprintf("connection-%d@%s", connectionCount.Add(1), host))))
		}
		must(w.events.Load().Write(history.Event{Kind: history.Carried, At: history.Now(), Entries: entries}))
		w.carried++
	}
	_, err = w.holdfast.Write(frame)
	return err
}

func (w *witness) probe() error {
	time.Sleep(probeTick)
	w.lock.Lock()
	defer w.lock.Unlock()
	var frame []byte // writing none still shows whether the connection is closed
	if w.probed < w.carried && !w.isProbing.Swap(true) {
		w.probed = w.carried
		frame = kmsg.NewRequestFormatter().AppendRequest(nil, kmsg.NewPtrApiVersionsRequest(), int32(firstProbeID+w.probed))
	}
	_, err := w.holdfast.Write(frame)
	return err
}

func (w *witness) carryResponse() error {
	frame, err := readFrame(w.holdfast)
	if err != nil {
		return err
	}
	if id := int(binary.BigEndian.Uint32(frame[4:])); id >= firstProbeID {
		must(w.events.Load().Write(history.Event{Kind: history.Reached, At: history.Now(), Batch: id - firstProbeID}))
		w.isProbing.Store(false)
		return nil
	}
	_, err = w.client.Write(frame)
	return err
}

// producedEntries gives the records of a Produce request in their order, and none of any other.
func producedEntries(frame []byte) (entries []history.Entry) {
	header := kbin.Reader{Src: frame[4:]}
	if header.Int16() != kmsg.Produce.Int16() {
		return nil
	}
	request := kmsg.ProduceRequest{Version: header.Int16()}
	header.Int32()          // correlation id
	header.NullableString() // client id
	if request.IsFlexible() {
		kmsg.SkipTags(&header)
	}
	must(request.ReadFrom(header.Src))
	for _, topic := range request.Topics {
		for _, partition := range topic.Partitions {
			var batch kmsg.RecordBatch
			must(batch.ReadFrom(partition.Records))
			codec := kgo.CompressionCodecType(batch.Attributes & codecMask)
			for records := (kbin.Reader{Src: get(decompressor.Decompress(batch.Records, codec))}); len(records.Src) > 0; {
				var record kmsg.Record
				must(record.ReadFrom(records.Src))
				records.Span(int(records.Varint()))
				entries = append(entries, history.Entry{Partition: partition.Partition, ID: idOf(record.Value)})
			}
		}
	}
	return entries
}
