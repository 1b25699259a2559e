"""One checker for each guarantee. They judge the recording and the tables against the fleet's ground truth."""
