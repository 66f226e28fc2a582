// A net/http middleware that asks Lifeguard over the Redis protocol.
//
//	lifeguard serve examples/decision-service.yaml
//	go run . 127.0.0.1:6380 127.0.0.1:8000
package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/gomodule/redigo/redis"
)

const timeout = 100 * time.Millisecond

// Limiter asks one Lifeguard. It never sends a command twice, which could charge twice.
type Limiter struct{ pool *redis.Pool }

// Decision is the reply to an LG command. Limit is -1 if no limit applies.
type Decision struct {
	Allowed                             bool
	Limit, Remaining                    int64
	RetryAfterMs, ResetAfterMs, DelayMs int64
	Lease                               int64
}

// NewLimiter takes the address of Lifeguard's resp listener. For a token, add redis.DialPassword.
func NewLimiter(address string) *Limiter {
	return &Limiter{&redis.Pool{MaxIdle: 64, MaxActive: 64, Wait: true,
		Dial: func() (redis.Conn, error) {
			return redis.Dial("tcp", address, redis.DialConnectTimeout(timeout),
				redis.DialReadTimeout(timeout), redis.DialWriteTimeout(timeout))
		}}}
}

func (l *Limiter) send(command string, arguments ...any) ([]int64, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	connection, err := l.pool.GetContext(ctx)
	if err != nil {
		return nil, err
	}
	defer connection.Close()
	return redis.Int64s(connection.Do(command, arguments...))
}

// Ask sends an LG command. If that fails, it admits the request.
func (l *Limiter) Ask(command string, arguments ...any) Decision {
	reply, err := l.send(command, arguments...)
	if err != nil || len(reply) < 6 {
		log.Printf("%s failed: %v", command, err)
		return Decision{Allowed: true, Limit: -1}
	}
	reply = append(reply, 0) // Only LG.ACQUIRE returns a lease.
	return Decision{reply[0] == 1, reply[1], reply[2], reply[3], reply[4], reply[5], reply[6]}
}

// Behind a proxy, return the address that the proxy reports, or a user's ID.
func clientOf(r *http.Request) string {
	host, _, _ := net.SplitHostPort(r.RemoteAddr)
	return host
}

func admit(w http.ResponseWriter, decision Decision) bool {
	if decision.Limit >= 0 {
		w.Header().Set("X-RateLimit-Limit", strconv.FormatInt(decision.Limit, 10))
		w.Header().Set("X-RateLimit-Remaining", strconv.FormatInt(decision.Remaining, 10))
	}
	if decision.RetryAfterMs > 0 {
		w.Header().Set("Retry-After", strconv.FormatInt((decision.RetryAfterMs+999)/1000, 10))
	}
	if !decision.Allowed {
		http.Error(w, "Too many requests", http.StatusTooManyRequests)
	}
	time.Sleep(time.Duration(decision.DelayMs) * time.Millisecond)
	return decision.Allowed
}

// Rate applies a rule that has a limit or a quota.
func (l *Limiter) Rate(rule string, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if admit(w, l.Ask("LG.CHECK", rule, clientOf(r))) {
			next(w, r)
		}
	}
}

// InFlight applies an in_flight rule, whose lease must be longer than a request takes.
func (l *Limiter) InFlight(rule string, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		decision := l.Ask("LG.ACQUIRE", rule, clientOf(r))
		if decision.Lease != 0 {
			defer l.Ask("LG.RELEASE", rule, clientOf(r), decision.Lease)
		}
		if admit(w, decision) {
			next(w, r)
		}
	}
}

func main() {
	if len(os.Args) != 3 {
		log.Fatal("give Lifeguard's address, and the address to listen on")
	}
	limiter := NewLimiter(os.Args[1])
	http.HandleFunc("/api/", limiter.Rate("api", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "hello")
	}))
	http.HandleFunc("/export", limiter.InFlight("exports", func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(time.Second)
		fmt.Fprintln(w, "exported")
	}))
	log.Fatal(http.ListenAndServe(os.Args[2], nil))
}
