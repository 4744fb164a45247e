package wire

import (
	"cmp"
	"maps"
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
	text      = field[Reply]{text: true}
	model     = word(func(r *Reply) *string { return &r.Model })
	itemKind  = word(func(r *Reply) *string { return &r.item.kind })
	itemID    = word(func(r *Reply) *string { return &r.item.id })
	itemName  = word(func(r *Reply) *string { return &r.item.name })
	input     = number(func(r *Reply) *int64 { return &r.counts.input })
	output    = number(func(r *Reply) *int64 { return &r.counts.output })
	total     = number(func(r *Reply) *int64 { return &r.counts.total })
	thoughts  = number(func(r *Reply) *int64 { return &r.counts.thoughts })
	toolInput = number(func(r *Reply) *int64 { return &r.counts.toolInput })
	cached    = number(func(r *Reply) *int64 { return &r.counts.cacheRead })
)

func anthropicReply() *field[Reply] {
	serverUses := field[Reply]{value: func(r *Reply, v []byte) { r.serverTools = r.serverTools || string(v) != "0" }}
	usage := schema[Reply]{
		"input_tokens":                        input,
		"output_tokens":                       output,
		"total_tokens":                        total, // of other servers that speak this API
		"cache_read_input_tokens":             cached,
		"cache_creation_input_tokens":         number(func(r *Reply) *int64 { return &r.counts.cacheWrite }),
		"server_tool_use.web_search_requests": serverUses, "server_tool_use.web_fetch_requests": serverUses,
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
			r.serverTools = r.serverTools || strings.HasSuffix(r.item.kind, "_tool_use")
			r.item = item{}
		}},
	}
	stop := field[Reply]{value: func(r *Reply, v []byte) { r.Paused = string(v) == "pause_turn" }}
	return compile(anyReply(), usage.under("usage.", "message.usage."), block.under("content.", "content_block.", "message.content."),
		schema[Reply]{
			"model": model, "message.model": model, "stop_reason": stop, "delta.stop_reason": stop,
			"delta.text": text, "delta.thinking": text, "delta.partial_json": text,
			"message.usage": {end: func(r *Reply) {
				endAnthropicUsage(r)
				if r.Usage.Context > 1 { // servers that translate another API begin with 0 or 1
					r.firstContext = r.Usage.Context
				}
			}},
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
		r.compactions, r.compacted = r.compactions.plus(step), true
	case "message", "fallback_message":
		r.firstContext, r.lastContext = cmp.Or(r.firstContext, step.Context), step.Context
	}
	r.step, r.item = counts{}, item{}
}

// endAnthropicUsage keeps r.counts, since a later event may repeat only some of them. They are cumulative,
// so no number falls: some servers send zero for what they do not repeat.
func endAnthropicUsage(r *Reply) {
	top := r.counts.besideCache()
	billed := top.plus(r.compactions)
	billed.Output = max(billed.Output, r.counts.total-max(billed.Input, r.allSteps.Input, r.Usage.Input))
	// With tools that the provider runs, the input is a sum over its own calls. The first of them had the conversation.
	context := cmp.Or(r.lastContext, r.firstContext)
	if r.serverTools && !r.compacted {
		context = r.firstContext
	}
	r.Summed = r.serverTools && context == 0
	r.Usage = Usage{
		Input:   max(r.Usage.Input, billed.Input, r.allSteps.Input),
		Output:  max(r.Usage.Output, billed.Output, r.allSteps.Output),
		Cached:  max(r.Usage.Cached, billed.Cached, r.allSteps.Cached),
		Context: cmp.Or(context, max(r.Usage.Context, top.Context)),
	}
	r.allSteps, r.compactions = Usage{}, Usage{}
}

// endUsage is for the APIs in which the input includes the cached tokens, and the last report wins.
func endUsage(r *Reply, final bool) {
	c := r.counts
	u := Usage{Input: c.input + c.toolInput, Output: c.output + c.thoughts, Cached: c.cacheRead, Context: c.input}
	if c.reasoning > c.output { // so it cannot be a part of the output, as it is with most providers
		u.Output += c.reasoning
	}
	if u.Output = max(u.Output, c.total-u.Input); u.Tokens() > 0 {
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
	}
	reasoning := number(func(r *Reply) *int64 { return &r.counts.reasoning })
	usage := schema[Reply]{
		"": {end: func(r *Reply) { endUsage(r, true) }}, "total_tokens": total,
		"input_tokens": input, "output_tokens": output, "input_tokens_details.cached_tokens": cached,
		"prompt_tokens": input, "completion_tokens": output, "prompt_tokens_details.cached_tokens": cached,
		"output_tokens_details.reasoning_tokens": reasoning, "completion_tokens_details.reasoning_tokens": reasoning,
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
		usage.under("usage.", "response.usage.", "choices.usage.", "x_groq.usage."), outputItem.under("output.", "item.", "response.output."),
		schema[Reply]{
			// Ollama's own routes end with these two.
			"prompt_eval_count": number(func(r *Reply) *int64 { return &r.Usage.Input }),
			"eval_count": {value: func(r *Reply, v []byte) {
				readCount(&r.Usage.Output, v)
				r.Final = true
			}},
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
	case "web_search_call", "file_search_call", "code_interpreter_call", "mcp_call":
		r.Summed = true
	default: // a hosted shell's call looks like a local one until its output follows
		id := string(appendID(nil, []byte(it.callID)))
		if id != "" && strings.HasSuffix(it.kind, "_output") && len(r.ServerRan) < maxCalls && !slices.Contains(r.ServerRan, id) {
			r.ServerRan = append(r.ServerRan, id)
		}
	}
}

// interactionFields are those of Gemini's Interactions API. Its first version had outputs where it now has steps.
func interactionFields() schema[Reply] {
	fields := schema[Reply]{
		"model": model,
		"id":    {value: func(r *Reply, v []byte) { r.ID, r.Background = string(v), true }}, // any of them can be polled
		"status": {value: func(r *Reply, v []byte) {
			r.running, r.Failed = string(v) == "in_progress", r.Failed || string(v) == "failed"
			r.Final = !r.running && r.Usage.Tokens() > 0
		}},
		"usage":                    {end: func(r *Reply) { endUsage(r, !r.running) }},
		"usage.total_input_tokens": input, "usage.total_output_tokens": output, "usage.total_cached_tokens": cached,
		"usage.total_thought_tokens": thoughts, "usage.total_tool_use_tokens": toolInput, "usage.total_tokens": total,
	}.under("", "interaction.")
	maps.Copy(fields, schema[Reply]{
		"type": itemKind, "id": itemID, "name": itemName, "text": text, "content.text": text,
		"": {end: func(r *Reply) {
			if r.item.kind == "function_call" {
				r.addCall(r.item.id, r.item.name)
			}
			r.item = item{}
		}},
	}.under("steps.", "step.", "outputs.", "content.", "delta.", "interaction.steps."))
	return fields
}

func geminiReply() *field[Reply] {
	return compile(anyReply(), interactionFields(),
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
			"toolUsePromptTokenCount": toolInput,
			"totalTokenCount":         total,
			"thoughtsTokenCount":      thoughts,
		}.under("usageMetadata."))
}
