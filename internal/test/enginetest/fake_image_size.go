package enginetest

import "context"

// ImageBytes is the size of each of the fake's images.
const ImageBytes = 10 << 20

// ImageSize is as engine.Docker's. Its call is named "Image".
func (c *Client) ImageSize(ctx context.Context, ref string) (int64, error) {
	if _, err := c.Image(ctx, ref); err != nil {
		return 0, err
	}
	return ImageBytes, nil
}
