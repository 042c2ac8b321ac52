// The clients of the fault campaign, on franz-go: load [FLAG...] ROLE.
//
// They only act and write down what happened. Judging it is left to the checker.
package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"flag"
	"log"
	"math/rand/v2"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"holdfast/tools/faults/history"
)

// What every instance advertises. It is never resolved: see dial.
const balancer = "holdfast.invalid"

const handshakeTime = 3 * time.Second

type load struct {
	folder         string
	name           string
	prefix         string
	life           int
	rate           int
	patience       time.Duration
	brokers        string
	instances      string
	login          scram.Auth
	tls            *tls.Config
	commitsOutside bool
	stopping       context.Context
	progress       *os.File
}

func main() {
	var l load
	flag.StringVar(&l.folder, "history", "", "the history's folder")
	flag.StringVar(&l.name, "name", "", "this process, in the history")
	flag.StringVar(&l.prefix, "prefix", "", "what the run's topics and groups start with")
	flag.IntVar(&l.life, "life", 0, "a number that no other process of the run has")
	flag.IntVar(&l.rate, "rate", 1000, "records a second")
	flag.DurationVar(&l.patience, "patience", time.Minute, "how long the cluster and the queues may take")
	flag.StringVar(&l.brokers, "brokers", "", "HOST:PORT,... for the roles that go around holdfast")
	flag.StringVar(&l.instances, "instances", "", "the hosts of holdfast")
	flag.StringVar(&l.login.User, "user", "", "who logs in through holdfast")
	flag.StringVar(&l.login.Pass, "password", "", "of that user")
	flag.BoolVar(&l.commitsOutside, "commit-outside", false, "transactional workers commit their offsets outside the transaction")
	authority := flag.String("authority", "", "the PEM file of who signed holdfast's certificate")
	flag.Parse()
	l.tls = &tls.Config{ServerName: balancer, RootCAs: x509.NewCertPool()}
	l.tls.RootCAs.AppendCertsFromPEM(get(os.ReadFile(*authority)))
	log.SetFlags(log.Lmicroseconds)
	l.stopping, _ = signal.NotifyContext(context.Background(), syscall.SIGTERM)
	l.progress = get(os.OpenFile(filepath.Join(l.folder, "progress"), os.O_RDWR|os.O_CREATE, 0o644))
	roles := map[string]func(){
		"produce": l.produce, "produce-direct": l.produceDirect, "work": l.work, "meddle": l.meddle,
		"prepare": l.prepare, "settle": l.settle, "floors": l.printFloors, "survey": l.survey,
	}
	role := roles[flag.Arg(0)]
	if role == nil {
		log.Fatalf("there is no role %q", flag.Arg(0))
	}
	role()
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

// topic is also the name of the queue's group.
func (l load) topic(queue int) string { return l.prefix + "-" + history.Queues[queue] }

func (l load) topics() (topics []string) {
	for queue := range history.Queues {
		topics = append(topics, l.topic(queue))
	}
	return topics
}

// process is the name that all its lives share.
func (l load) process() string {
	process, _, _ := strings.Cut(l.name, ".")
	return process
}

func (l load) journal(client string) history.Journal {
	return get(history.CreateJournal(l.folder, l.name+"."+client))
}

func (l load) note(note history.Note) {
	note.At = history.Now()
	must(history.WriteNote(l.folder, l.name, note))
}

func (l load) count(what string, count int) {
	l.note(history.Note{Kind: "count", What: what, Count: count})
}

// advance tells the rig that a client has got through something that it began at that time. The
// queues have the first slots, and the kinds of producer the next.
func (l load) advance(slot int, begun int64) {
	get(l.progress.WriteAt(binary.LittleEndian.AppendUint64(nil, uint64(begun)), int64(8*slot)))
}

// addWritten tells the rig of more records from a kind of producer. These have the last slots.
func (l load) addWritten(kind, count int) {
	slot := make([]byte, 8)
	at := int64(8 * (len(history.Queues) + producerKinds + kind))
	get(l.progress.ReadAt(slot, at))
	binary.LittleEndian.PutUint64(slot, binary.LittleEndian.Uint64(slot)+uint64(count))
	get(l.progress.WriteAt(slot, at))
}

// dial is a load balancer: each connection goes to any instance that takes it.
func (l load) dial(ctx context.Context, network, address string) (connection net.Conn, err error) {
	_, port, _ := net.SplitHostPort(address)
	hosts := strings.Split(l.instances, ",")
	dialer := net.Dialer{Timeout: 500 * time.Millisecond}
	if !strings.HasPrefix(address, balancer+":") {
		log.Fatalf("holdfast let out the address %s", address)
	}
	for _, index := range rand.Perm(len(hosts)) {
		if connection, err = dialer.DialContext(ctx, network, net.JoinHostPort(hosts[index], port)); err == nil {
			break
		}
	}
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, handshakeTime)
	defer cancel()
	secured := tls.Client(connection, l.tls)
	if err := secured.HandshakeContext(ctx); err != nil {
		connection.Close()
		return nil, err
	}
	return secured, nil
}

// commonOptions wait less between tries than franz-go's defaults, so that more faults fit into a run.
func commonOptions() []kgo.Opt {
	return []kgo.Opt{
		kgo.RetryBackoffFn(func(int) time.Duration { return 200 * time.Millisecond }),
		kgo.MetadataMinAge(250 * time.Millisecond),
		kgo.RequestTimeoutOverhead(3 * time.Second),
		kgo.DialTimeout(time.Second),
		kgo.DisableClientMetrics(),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.WithLogger(kgo.BasicLogger(os.Stderr, kgo.LogLevelWarn, func() string {
			return time.Now().Format("15:04:05.000000 ")
		})),
	}
}

func (l load) holdfastOptions(options ...kgo.Opt) []kgo.Opt {
	own := []kgo.Opt{kgo.SeedBrokers(balancer + ":17092"), kgo.Dialer(l.dial), kgo.SASL(l.login.AsSha256Mechanism())}
	return slices.Concat(commonOptions(), own, options)
}

func (l load) throughHoldfast(options ...kgo.Opt) *kgo.Client {
	return get(kgo.NewClient(l.holdfastOptions(options...)...))
}

// direct uses the listener that the brokers have for each other, with no TLS and no login.
func (l load) direct(options ...kgo.Opt) *kgo.Client {
	seeds := kgo.SeedBrokers(strings.Split(l.brokers, ",")...)
	return get(kgo.NewClient(slices.Concat(commonOptions(), options, []kgo.Opt{seeds})...))
}

// pause returns false once the process should end.
func (l load) pause(length time.Duration) bool {
	select {
	case <-l.stopping.Done():
		return false
	case <-time.After(length):
		return true
	}
}
