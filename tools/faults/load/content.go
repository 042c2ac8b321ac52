package main

// A record's key and value follow from its id. So whoever reads one can tell whether it is whole,
// and the history needs only the id.

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"holdfast/tools/faults/history"
)

const (
	idSize      = 8
	textSize    = 1 << 20
	largestSize = 64 << 10
	codecTime   = time.Second
)

// text is payments in JSON, and the same in every process.
var text = sync.OnceValue(func() (text []byte) {
	chance := rand.New(rand.NewPCG(1, 1))
	oneOf := func(words ...string) string { return words[chance.IntN(len(words))] }
	for len(text) < textSize+largestSize {
		text = fmt.Appendf(text, `{"payment":"pay_%012x","customer":%d,"amount":{"value":%d,"currency":%q},`+
			`"method":%q,"status":%q,"merchant":{"id":%d,"country":%q},"created":"2027-01-15T08:%02d:%02dZ"}`,
			chance.Uint64()>>16, chance.IntN(1e6), chance.IntN(5e4), oneOf("EUR", "USD", "GBP", "JPY"),
			oneOf("card", "transfer", "wallet", "direct_debit"), oneOf("authorised", "captured", "refunded"),
			chance.IntN(300), oneOf("DE", "FR", "GB", "JP", "US"), chance.IntN(60), chance.IntN(60))
	}
	return text
})

// draw gives the same number below `limit` for the same id, and an unrelated one for another purpose.
func draw(id history.ID, purpose string, limit int) int {
	seed := uint64(0)
	for _, letter := range []byte(purpose) {
		seed = seed<<8 | uint64(letter)
	}
	var chance rand.PCG
	chance.Seed(uint64(id), seed)
	return int(chance.Uint64() % uint64(limit))
}

// body is what follows the id in a value.
func body(id history.ID) []byte {
	least, most := 100, 400
	switch chance := draw(id, "class", 1000); {
	case chance < 1:
		least, most = 10<<10, largestSize
	case chance < 50:
		least, most = 1000, 2<<10
	case chance < 250:
		least, most = 400, 1000
	}
	return text()[draw(id, "start", textSize):][:least+draw(id, "size", most-least)-idSize]
}

func keyAndValue(id history.ID) (key, value []byte) {
	rest := body(id)
	both := binary.BigEndian.AppendUint16(make([]byte, 0, 2+idSize+len(rest)), uint16(id.Key()))
	both = append(binary.BigEndian.AppendUint64(both, uint64(id)), rest...)
	return both[:2], both[2:]
}

func idOf(value []byte) history.ID {
	if len(value) < idSize {
		return 0 // which no producer has
	}
	return history.ID(binary.BigEndian.Uint64(value))
}

// identify also notes a record that is not as its producer wrote it.
func (l load) identify(record *kgo.Record) history.ID {
	id := idOf(record.Value)
	hasKey := len(record.Key) == 2 && int(binary.BigEndian.Uint16(record.Key)) == id.Key()
	if id == 0 || !hasKey || !bytes.Equal(record.Value[idSize:], body(id)) {
		where := fmt.Sprintf("%s/%d@%d", record.Topic, record.Partition, record.Offset)
		l.note(history.Note{Kind: "damaged", Subject: where, What: l.name, Value: fmt.Sprintf("%x: %.40q", record.Key, record.Value)})
	}
	return id
}

// codecs is indexed by Kafka's number for each.
var codecs = [...]struct {
	name  string
	codec kgo.CompressionCodec
}{
	{"none", kgo.NoCompression()},
	{"gzip", kgo.GzipCompression().WithLevel(1)},
	{"snappy", kgo.SnappyCompression()},
	{"lz4", kgo.Lz4Compression()},
	{"zstd", kgo.ZstdCompression().WithLevel(1)},
}

// changingCompressor goes through the codecs, so that each kind of producer uses them all.
type changingCompressor struct {
	first       int
	compressors [len(codecs)]kgo.Compressor
}

func newChangingCompressor() *changingCompressor {
	c := &changingCompressor{first: rand.IntN(len(codecs))}
	for i, each := range codecs {
		c.compressors[i] = get(kgo.DefaultCompressor(each.codec))
	}
	return c
}

func (c *changingCompressor) Compress(room *bytes.Buffer, batch []byte, flags ...kgo.CompressFlag) ([]byte, kgo.CompressionCodecType) {
	compressor := c.compressors[(c.first+int(history.Now()/codecTime.Microseconds()))%len(codecs)]
	if compressor == nil {
		return batch, kgo.CodecNone
	}
	return compressor.Compress(room, batch, flags...)
}
