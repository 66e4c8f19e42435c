package config

import (
	"fmt"
	"strings"

	"github.com/crosstalk/crosstalk/upstream"
)

func (c *Config) checkUpstreams() *mistake {
	taken := map[string]string{}
	for _, u := range c.Upstreams {
		path := "upstreams." + u.Name
		if bad := c.checkURL(path+".forward", u.Forward); bad != nil {
			return bad
		}
		if u.Forward != "" && u.OpenAPI != "" {
			return c.at(path+".openapi", "and forward are both given").hint("keep forward for a mock of your own, or openapi for made-up replies")
		}
		if strings.Contains(u.OpenAPI, "://") {
			return c.at(path+".openapi", "is a URL, and nothing is downloaded").hint("save the description as a file, and give its path")
		}
		for i, reply := range u.Replies {
			if err := reply.Validate(); err != nil {
				return c.locate(fmt.Sprintf("%s.replies[%d].", path, i), err)
			}
		}
		for i, host := range u.Hosts {
			key := fmt.Sprintf("%s.hosts[%d]", path, i)
			if err := upstream.CheckHost(host); err != nil {
				return c.locate(key+" ", err)
			}
			if other := taken[strings.ToLower(host)]; other != "" {
				return c.at(key, "is %s, and so is %s", host, other).hint("list each host once")
			}
			taken[strings.ToLower(host)] = key
		}
	}
	return nil
}
