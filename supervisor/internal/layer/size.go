package layer

// BytesOnDisk is the size of what is in an agent's own folder, with each file that its checkpoints share counted once.
func (k *Keeper) BytesOnDisk(agent string) (total int64, err error) {
	list, err := k.Described(agent)
	for _, c := range list {
		if c.Parts == nil {
			total += c.AddedBytes
			continue
		}
		own, _ := k.Get(agent, c.ID) // a member may have no part of its group's checkpoint
		set, _ := k.Find(agent, c.ID)
		total += own.AddedBytes + set.Bytes
	}
	return total, err
}
