package wire

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"sync"
)

// The trees are built at first use, so that they cost drover's other commands nothing.
var replyFields = map[API]func() *field[Reply]{
	Anthropic: sync.OnceValue(anthropicReply),
	OpenAI:    sync.OnceValue(openAIReply),
	Gemini:    sync.OnceValue(geminiReply),
}

var (
	text     = field[Reply]{text: true}
	model    = word(func(r *Reply) *string { return &r.Model })
	itemKind = word(func(r *Reply) *string { return &r.item.kind })
	itemID   = word(func(r *Reply) *string { return &r.item.id })
	itemName = word(func(r *Reply) *string { return &r.item.name })
	input    = number(func(r *Reply) *int64 { return &r.counts.input })
	output   = number(func(r *Reply) *int64 { return &r.counts.output })
	cached   = number(func(r *Reply) *int64 { return &r.counts.cacheRead })
)

func anyReply() schema[Reply] {
	return schema[Reply]{
		"":                     {end: func(r *Reply) { r.understood = true }},
		"error":                {end: fail, value: func(r *Reply, v []byte) { r.Failed = r.Failed || len(v) > 0 && string(v) != "false" }},
		"error.type":           {value: readErrorCode},
		"error.code":           {value: readErrorCode},
		"error.details.reason": {value: readErrorCode},
		"error.message": {value: func(r *Reply, v []byte) {
			r.noCredit = r.noCredit || bytes.HasPrefix(v, []byte("Your credit balance is too low"))
		}},
	}
}

func fail(r *Reply) { r.Failed = true }

func readErrorCode(r *Reply, code []byte) {
	switch string(code) {
	case "API_KEY_INVALID", "authentication_error", "invalid_api_key":
		r.deadKey = true
	case "insufficient_quota", "billing_error":
		r.noCredit = true
	}
}

func anthropicReply() *field[Reply] {
	usage := schema[Reply]{
		"input_tokens":                           input,
		"output_tokens":                          output,
		"cache_read_input_tokens":                cached,
		"cache_creation_input_tokens":            number(func(r *Reply) *int64 { return &r.counts.cacheWrite }),
		"iterations":                             {end: endIteration},
		"iterations.type":                        itemKind,
		"iterations.input_tokens":                number(func(r *Reply) *int64 { return &r.step.input }),
		"iterations.output_tokens":               number(func(r *Reply) *int64 { return &r.step.output }),
		"iterations.cache_read_input_tokens":     number(func(r *Reply) *int64 { return &r.step.cacheRead }),
		"iterations.cache_creation_input_tokens": number(func(r *Reply) *int64 { return &r.step.cacheWrite }),
	}
	block := schema[Reply]{
		"type": itemKind, "id": itemID, "name": itemName, "text": text, "thinking": text,
		"": {end: func(r *Reply) {
			if r.item.kind == "tool_use" {
				r.addCall(r.item.id, r.item.name)
			}
			r.item = item{}
		}},
	}
	stop := field[Reply]{value: func(r *Reply, v []byte) { r.Paused = string(v) == "pause_turn" }}
	return compile(anyReply(), usage.under("usage.", "message.usage."), block.under("content.", "content_block.", "message.content."),
		schema[Reply]{
			"model": model, "message.model": model, "stop_reason": stop, "delta.stop_reason": stop,
			"delta.text": text, "delta.thinking": text, "delta.partial_json": text,
			"message.usage": {end: endAnthropicUsage},
			"usage": {end: func(r *Reply) {
				endAnthropicUsage(r)
				r.Final = r.Usage.Tokens() > 0
			}},
		})
}

// besideCache is for Anthropic, whose input leaves out the cached tokens.
func (c counts) besideCache() Usage {
	cached := c.cacheRead + c.cacheWrite
	return Usage{Input: c.input + cached, Output: c.output, Cached: cached, Context: c.input + cached}
}

func (u Usage) plus(v Usage) Usage {
	return Usage{Input: min(u.Input+v.Input, maxTokens), Output: min(u.Output+v.Output, maxTokens), Cached: min(u.Cached+v.Cached, maxTokens)}
}

func endIteration(r *Reply) {
	step := r.step.besideCache()
	r.allSteps = r.allSteps.plus(step)
	switch r.item.kind {
	case "compaction":
		r.compactions = r.compactions.plus(step)
	case "message", "fallback_message":
		r.lastContext = step.Context
	}
	r.step, r.item = counts{}, item{}
}

// endAnthropicUsage keeps r.counts, since a later event may repeat only some of them. They are cumulative,
// so no number falls: some servers send zero for what they do not repeat.
func endAnthropicUsage(r *Reply) {
	top := r.counts.besideCache()
	total := top.plus(r.compactions)
	r.Usage = Usage{
		Input:   max(r.Usage.Input, total.Input, r.allSteps.Input),
		Output:  max(r.Usage.Output, total.Output, r.allSteps.Output),
		Cached:  max(r.Usage.Cached, total.Cached, r.allSteps.Cached),
		Context: cmp.Or(r.lastContext, max(r.Usage.Context, top.Context)),
	}
	r.allSteps, r.compactions = Usage{}, Usage{}
}

// endUsage is for the APIs in which the input includes the cached tokens, and the last report wins.
func endUsage(r *Reply, final bool) {
	c := r.counts
	if u := (Usage{Input: c.input + c.toolInput, Output: c.output + c.thoughts, Cached: c.cacheRead, Context: c.input}); u.Tokens() > 0 {
		r.Usage, r.Final = u, final
	}
	r.counts = counts{}
}

func endCall(r *Reply) {
	r.addCall(r.item.id, r.item.name)
	r.item = item{}
}

func openAIReply() *field[Reply] {
	response := schema[Reply]{
		"model":      model,
		"id":         word(func(r *Reply) *string { return &r.ID }),
		"background": {value: func(r *Reply, v []byte) { r.Background = string(v) == "true" }},
		"usage":      {end: func(r *Reply) { endUsage(r, true) }},

		"usage.input_tokens": input, "usage.output_tokens": output, "usage.input_tokens_details.cached_tokens": cached,
		"usage.prompt_tokens": input, "usage.completion_tokens": output, "usage.prompt_tokens_details.cached_tokens": cached,
	}
	message := schema[Reply]{
		"content": text, "reasoning": text, "reasoning_content": text, "refusal": text,
		"tool_calls": {end: endCall}, "tool_calls.id": itemID, "tool_calls.custom.name": itemName, "tool_calls.custom.input": text,
		"tool_calls.function.name": itemName, "tool_calls.function.arguments": text,
		"function_call": {end: endCall}, "function_call.name": itemName, "function_call.arguments": text,
	}
	outputItem := schema[Reply]{
		"": {end: endOutputItem}, "type": itemKind, "id": itemID, "name": itemName,
		"call_id":   word(func(r *Reply) *string { return &r.item.callID }),
		"execution": word(func(r *Reply) *string { return &r.item.execution }),
	}
	return compile(anyReply(), response.under("", "response."), message.under("choices.message.", "choices.delta."),
		outputItem.under("output.", "item.", "response.output."),
		schema[Reply]{
			"choices.text": text, "delta": text, "output.content.text": text, "output.arguments": text,
			"choices.finish_reason": {value: func(r *Reply, v []byte) { r.Failed = r.Failed || string(v) == "error" }},
			"type": {value: func(r *Reply, v []byte) {
				r.Failed = r.Failed || string(v) == "error" || string(v) == "response.failed"
			}},
			"code":                {value: readErrorCode},
			"response.error.code": {value: readErrorCode},
		})
}

func endOutputItem(r *Reply) {
	it := r.item
	r.item = item{}
	switch it.kind {
	case "function_call", "custom_tool_call", "computer_call", "local_shell_call", "shell_call", "apply_patch_call":
		r.addCall(it.callID, cmp.Or(it.name, it.kind))
	case "tool_search_call":
		if it.execution == "client" {
			r.addCall(it.callID, it.kind)
		}
	case "mcp_approval_request":
		r.addCall(it.id, it.kind)
	default: // a hosted shell's call looks like a local one until its output follows
		id := string(appendID(nil, []byte(it.callID)))
		if id != "" && strings.HasSuffix(it.kind, "_output") && len(r.ServerRan) < maxCalls && !slices.Contains(r.ServerRan, id) {
			r.ServerRan = append(r.ServerRan, id)
		}
	}
}

func geminiReply() *field[Reply] {
	return compile(anyReply(),
		schema[Reply]{
			"modelVersion":            model,
			"candidates.finishReason": {value: func(r *Reply, _ []byte) { r.finished = true }},
		},
		schema[Reply]{
			"text": text, "functionCall": {end: endCall}, "functionCall.id": itemID, "functionCall.name": itemName,
		}.under("candidates.content.parts."),
		schema[Reply]{
			"":                        {end: func(r *Reply) { endUsage(r, r.finished) }},
			"promptTokenCount":        input,
			"candidatesTokenCount":    output,
			"cachedContentTokenCount": cached,
			"toolUsePromptTokenCount": number(func(r *Reply) *int64 { return &r.counts.toolInput }),
			"thoughtsTokenCount":      number(func(r *Reply) *int64 { return &r.counts.thoughts }),
		}.under("usageMetadata."))
}
