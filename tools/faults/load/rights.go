package main

import (
	"context"

	"github.com/twmb/franz-go/pkg/kadm"
)

// grantRights gives each user only what the manual asks for. The admin is a super user.
func (l load) grantRights(admin *kadm.Client) {
	allow := func(user string, operations ...kadm.ACLOperation) *kadm.ACLBuilder {
		return kadm.NewACLs().Allow("User:" + user).ResourcePatternType(kadm.ACLPatternLiteral).Operations(operations...)
	}
	const prefixed = kadm.ACLPatternPrefixed
	for _, acls := range []*kadm.ACLBuilder{
		allow("holdfast", kadm.OpDescribe, kadm.OpDescribeConfigs).Clusters(),
		allow("holdfast", kadm.OpRead, kadm.OpWrite, kadm.OpCreate, kadm.OpDescribeConfigs).Topics("*"),
		allow("holdfast", kadm.OpRead).Groups("holdfast.").ResourcePatternType(prefixed),
		allow("holdfast", kadm.OpDescribe, kadm.OpDescribeConfigs).Groups("*"),
		allow("holdfast", kadm.OpWrite).TransactionalIDs("*"),
		allow("producer", kadm.OpWrite).Topics(l.topics()...).TransactionalIDs(l.prefix),
		allow("worker", kadm.OpRead).Topics(l.topics()...).Groups(l.topics()...),
		allow("worker", kadm.OpWrite).Topics(l.outputTopic()),
		allow("worker", kadm.OpWrite).TransactionalIDs(l.prefix + "-worker").ResourcePatternType(prefixed),
	} {
		must(l.retry(func(ctx context.Context) error {
			results, err := admin.CreateACLs(ctx, acls)
			for _, result := range results {
				if err == nil {
					err = result.Err
				}
			}
			return err
		}))
	}
}
