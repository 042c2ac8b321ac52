package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"holdfast/tools/faults/history"
)

const (
	retiredPartitions = 2
	attemptTime       = 4 * time.Second
)

// vault is the topic that the admin tries to weaken.
func (l load) vault() string { return l.prefix + "-vault" }

type change struct {
	what string
	try  func(context.Context, *kadm.Client) error
}

func firstError(responses kadm.AlterConfigsResponses, err error) error {
	if err != nil {
		return err
	}
	return responses[0].Err
}

func (l load) forbiddenChanges() []change {
	set := func(key, value string) []kadm.AlterConfig { return []kadm.AlterConfig{{Name: key, Value: &value}} }
	alter := func(configs []kadm.AlterConfig) func(context.Context, *kadm.Client) error {
		return func(ctx context.Context, admin *kadm.Client) error {
			return firstError(admin.AlterTopicConfigs(ctx, configs, l.vault()))
		}
	}
	return []change{
		{"shorten retention", alter(set("retention.ms", "86400000"))},
		{"delete the retention", alter([]kadm.AlterConfig{{Op: kadm.DeleteConfig, Name: "retention.ms"}})},
		{"compact", alter(set("cleanup.policy", "compact"))},
		{"lower min.insync.replicas", alter(set("min.insync.replicas", "1"))},
		{"allow unclean elections", alter(set("unclean.leader.election.enable", "true"))},
		{"omit the retention", func(ctx context.Context, admin *kadm.Client) error {
			return firstError(admin.AlterTopicConfigsState(ctx, set("min.insync.replicas", "2"), l.vault()))
		}},
		{"lower the cluster's default", func(ctx context.Context, admin *kadm.Client) error {
			return firstError(admin.AlterBrokerConfigs(ctx, set("log.retention.bytes", "100000000000")))
		}},
		{"delete the topic", func(ctx context.Context, admin *kadm.Client) error {
			_, err := admin.DeleteTopic(ctx, l.vault())
			return err
		}},
		{"delete records", func(ctx context.Context, admin *kadm.Client) error {
			var offsets kadm.Offsets
			offsets.AddOffset(l.vault(), 0, 1, -1)
			responses, err := admin.DeleteRecords(ctx, offsets)
			return errors.Join(err, responses.Error())
		}},
		{"drop replicas", func(ctx context.Context, admin *kadm.Client) error {
			responses, err := admin.AlterPartitionAssignments(ctx, kadm.AlterPartitionAssignmentsReq{l.vault(): {0: {1}}})
			return errors.Join(err, responses.Error())
		}},
	}
}

func (l load) attempt(admin *kadm.Client, subject string, c change) {
	ctx, cancel := context.WithTimeout(context.Background(), attemptTime)
	defer cancel()
	outcome := "failed"
	if err := c.try(ctx, admin); err == nil {
		outcome = "passed"
	} else if errors.Is(err, kerr.PolicyViolation) {
		outcome = "refused"
	}
	l.note(history.Note{Kind: "attempt", What: c.what, Subject: subject, Value: outcome})
}

// retire makes a topic and deletes it while it is empty. Only the ledger then knows its shape.
func (l load) retire(topic string) bool {
	admin := kadm.NewClient(l.throughHoldfast())
	defer admin.Close()
	ctx, cancel := context.WithTimeout(context.Background(), 2*attemptTime)
	defer cancel()
	if _, err := admin.CreateTopic(ctx, retiredPartitions, 1, nil, topic); err != nil {
		return false
	}
	l.pause(500 * time.Millisecond) // for its leaders, without which holdfast cannot see that it is empty
	_, err := admin.DeleteTopic(ctx, topic)
	return err == nil
}

// meddle tries each forbidden change in turn, each time on new connections.
func (l load) meddle() {
	var retired string
	for round := 0; ; round++ {
		if topic := fmt.Sprintf("%s-retired-%d-%d", l.prefix, l.life, round); l.retire(topic) {
			retired = topic
		}
		recreate := change{"create in another shape", func(ctx context.Context, admin *kadm.Client) error {
			_, err := admin.CreateTopic(ctx, retiredPartitions-1, 1, nil, retired)
			return err
		}}
		for i, change := range l.forbiddenChanges() {
			admin := kadm.NewClient(l.throughHoldfast())
			if retired != "" && i%2 == 0 {
				l.attempt(admin, retired, recreate)
			}
			l.attempt(admin, l.vault(), change)
			admin.Close()
			if !l.pause(700 * time.Millisecond) {
				return
			}
		}
	}
}
