// The driver of the Go clients: franz-go, sarama and kafka-go. ../../driver.py has the protocol.
package main

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"strings"
	"sync"
	"time"
)

const (
	pollWait          = 200 * time.Millisecond
	heartbeatInterval = 500 * time.Millisecond
)

type target struct {
	Client    string
	Bootstrap string
	Login     *struct{ Mechanism, User, Password, CA string }
}

func (t target) seeds() []string { return strings.Split(t.Bootstrap, ",") }

func (t target) tlsConfig() *tls.Config {
	pem, err := os.ReadFile(t.Login.CA)
	must(err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(pem)
	return &tls.Config{RootCAs: roots}
}

type record struct {
	Topic      string      `json:"topic"`
	Partition  int32       `json:"partition"`
	Offset     int64       `json:"offset"`
	Key        *string     `json:"key"`
	Value      *string     `json:"value"`
	Headers    [][2]string `json:"headers"`
	Deliveries int32       `json:"deliveries,omitempty"`
}

// call holds the arguments of every operation; each reads those that it has.
type call struct {
	ID, Handle, Consumer         int
	Op, Kind, Reset              string
	Compression, Protocol, Group string
	Topic, Key, Value, Metadata  string
	TransactionalID              string `json:"transactional_id"`
	InstanceID                   string `json:"instance_id"`
	AutoCommit                   bool   `json:"auto_commit"`
	Acks                         int16
	Idempotent                   bool
	Partition, Partitions        int32
	Offset                       int64
	Topics                       []string
	Records                      []record
	Verdicts                     []string
}

// A library opens objects whose exported methods are the operations. They fail by panicking.
type library interface {
	producer(c call, consumer any) any
	consumer(c call) any
	admin() any
	errorCode(err error) int
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func get[T any](value T, err error) T {
	must(err)
	return value
}

func toBytes(text *string) []byte {
	if text == nil {
		return nil
	}
	return []byte(*text)
}

func toText(data []byte) *string {
	if data == nil {
		return nil
	}
	return new(string(data))
}

type driver struct {
	library library
	objects sync.Map
}

func (d *driver) perform(c call) any {
	if c.Op == "open" {
		switch c.Kind {
		case "producer":
			consumer, _ := d.objects.Load(c.Consumer)
			d.objects.Store(c.Handle, d.library.producer(c, consumer))
		case "consumer":
			d.objects.Store(c.Handle, d.library.consumer(c))
		default:
			d.objects.Store(c.Handle, d.library.admin())
		}
		return nil
	}
	name := ""
	for word := range strings.SplitSeq(c.Op, "_") {
		name += strings.ToUpper(word[:1]) + word[1:]
	}
	object, _ := d.objects.Load(c.Handle)
	results := reflect.ValueOf(object).MethodByName(name).Call([]reflect.Value{reflect.ValueOf(c)})
	if len(results) == 0 {
		return nil
	}
	return results[0].Interface()
}

func (d *driver) answer(c call) (answer map[string]any) {
	defer func() {
		if failure := recover(); failure != nil {
			err, _ := failure.(error)
			code := d.library.errorCode(err)
			answer = map[string]any{"id": c.ID, "error": fmt.Sprint(failure), "code": code}
		}
	}()
	return map[string]any{"id": c.ID, "result": d.perform(c)}
}

func main() {
	var t target
	must(json.Unmarshal([]byte(os.Args[1]), &t))
	libraries := map[string]library{"franz-go": franz{t}, "sarama": saramaLibrary{t}, "kafka-go": kafkaGo{t}}
	d := driver{library: libraries[t.Client]}
	for calls := json.NewDecoder(bufio.NewReader(os.Stdin)); calls.More(); {
		var c call
		must(calls.Decode(&c))
		// A file takes one Write at a time, so answers do not mingle.
		go func() { get(os.Stdout.Write(append(get(json.Marshal(d.answer(c))), '\n'))) }()
	}
}
