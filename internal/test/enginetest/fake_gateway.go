package enginetest

import "context"

// ProvideGatewayImage builds a healthy image if ref names none. A test plays a new binary with Build.
func (c *Client) ProvideGatewayImage(ctx context.Context, ref string) error {
	_, err := read(ctx, c, "ProvideGatewayImage", func() (none struct{}, _ error) {
		if f := c.f; f.image(ref) == nil {
			id := "sha256:" + f.newID()
			f.images[id] = &image{id: id, content: id, does: Behaviour{Check: true}}
			f.tag(id, ref, "tag")
		}
		return none, nil
	})
	return err
}

// Join is as engine.Docker's.
func (c *Client) Join(ctx context.Context, id, name, _ string) error {
	return c.change(ctx, "Join", id, func(b *box) error {
		n, made := c.f.networks[name]
		if !made || n.gone {
			return missing("network", name)
		}
		b.networks[name] = n.generation
		return nil
	})
}

// Leave is as engine.Docker's.
func (c *Client) Leave(ctx context.Context, id, name string) error {
	return c.change(ctx, "Leave", id, func(b *box) error {
		delete(b.networks, name)
		return nil
	})
}
