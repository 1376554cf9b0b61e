# Compares two CTM files of the same words: the true times, then those of an alignment.

NR == FNR {
    start[FNR] = $3
    end[FNR] = $3 + $4
    next
}

{
    middle = $3 + $4 / 2
    inside += start[FNR] <= middle && middle <= end[FNR]
    distance += $3 > start[FNR] ? $3 - start[FNR] : start[FNR] - $3
}

END {
    printf "%.1f %% of the aligned words have their middle within the true word; starts are off by %.0f ms on average\n",
        100 * inside / FNR, 1000 * distance / FNR
}
