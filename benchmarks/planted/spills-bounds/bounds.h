enum { SENSORS = 12 };

struct range {
    double low, high;
};

/* Finds the range of each sensor over n readings, where n is at least 1. */
void find_ranges(struct range *restrict ranges, double (*readings)[SENSORS], int n);
