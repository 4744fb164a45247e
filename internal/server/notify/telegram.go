package notify

import (
	"context"
	"errors"
	"html"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/nicholas-fedor/shoutrrr/pkg/services/chat/telegram"
)

// telegramBot calls Telegram itself, because shoutrrr reports success whenever Telegram's own answer does not arrive.
type telegramBot struct {
	config *telegram.Config
	base   string

	mu       sync.Mutex
	pending  string   // the text that some chats have not accepted
	accepted []string // the chats that have, and so do not get it again
}

// telegramMessage is the request of the Bot API's sendMessage.
type telegramMessage struct {
	Chat      string `json:"chat_id"`
	Thread    int    `json:"message_thread_id,omitempty"`
	Text      string `json:"text"`
	ParseMode string `json:"parse_mode,omitempty"`
	NoPreview bool   `json:"disable_web_page_preview"`
	Silent    bool   `json:"disable_notification"`
}

func (b *telegramBot) send(ctx context.Context, n notice) (err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	text := n.text("telegram", b.base)
	if text != b.pending {
		b.pending, b.accepted = text, nil
	}
	for _, chat := range b.config.Chats {
		if slices.Contains(b.accepted, chat) {
			continue
		}
		switch failure := post(ctx, "https://api.telegram.org/bot"+b.config.Token+"/sendMessage", b.message(chat, text)); {
		case failure == nil:
			b.accepted = append(b.accepted, chat)
		case err == nil || telegramMayYetAccept(failure): // one chat that is gone must not end the tries for another
			err = failure
		}
	}
	if err == nil {
		b.accepted = nil
	}
	return err
}

func (b *telegramBot) message(chat, text string) telegramMessage {
	id, topic, _ := strings.Cut(chat, ":")
	thread, _ := strconv.Atoi(topic) // most chats have none
	m := telegramMessage{Chat: id, Thread: thread, Text: text, NoPreview: !b.config.Preview, Silent: !b.config.Notification}
	if title := b.config.Title; title != "" {
		m.Text, m.ParseMode = "<b>"+html.EscapeString(title)+"</b>\n"+html.EscapeString(text), "HTML"
	}
	return m
}

// telegramMayYetAccept is false if a chat is gone or has blocked the bot, which would keep all later notices from the others.
func telegramMayYetAccept(err error) bool {
	status, _ := errors.AsType[statusError](err)
	return status != http.StatusForbidden && mayYetAccept(err)
}
